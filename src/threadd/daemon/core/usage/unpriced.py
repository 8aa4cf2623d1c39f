"""What a caller needs in order to estimate the cost of a turn that was stored without one."""

import re

from threadd import v1
from threadd.daemon.core.usage.totals import COSTS, TOKENS

# Anthropic charges more for what is cached for an hour, and says so only in its own bytes. A search
# is used since parsing a large turn would hold up the event loop.
_CACHED_FOR_AN_HOUR = re.compile(rb'"ephemeral_1h_input_tokens":\s*(\d{1,15})')


def of_usage(usage: v1.Usage) -> v1.Unpriced | None:
    """The tokens, or None if they have a cost."""
    if any(getattr(usage, name) for name in COSTS):
        return None
    return v1.Unpriced(usage={name: getattr(usage, name) for name in TOKENS})


def of_turn(turn: v1.Turn) -> v1.Unpriced | None:
    if (found := of_usage(turn.usage)) is None:
        return None
    found.prompt_tokens = _prompt_tokens(turn.usage)
    written = turn.usage.cache_write_tokens
    if written and (stated := _CACHED_FOR_AN_HOUR.search(turn.native.data)):
        found.cache_write_1h_tokens = min(int(stated[1]), written)
    return found


def _prompt_tokens(usage: v1.Usage) -> int:
    counted = usage.input_tokens + usage.cache_write_tokens + usage.cache_read_tokens
    window = usage.context_window
    # A turn that goes on with a reply counts no prompt, and one that sums several requests counts
    # more than the window holds. Then the window tells the size of the request.
    if window and not 0 < counted <= window:
        return max(window - usage.output_tokens, 0)
    return min(counted, 2**64 - 1)
