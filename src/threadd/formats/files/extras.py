"""What programs put beside a vendor's message: it is read where it can be, and else named."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.formats.files import values
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

USAGE, COST, TIMES, CALLS = "usage", "cost", "times", "tool calls"

# These keys hold what was said, where any word can be a key.
CONTENT = {
    *("role", "content", "parts", "name", "type", "id", "status", "call_id", "tool_call_id"),
    *("tool_calls", "function_call", "arguments", "output", "tools", "functions"),
}
_SIGNS = re.compile(
    r"(?P<usage>.*usage.*|(?!max).*(input|output|prompt|completion|total)_?tokens"
    r"|tokens|token_?count)"
    r"|(?P<cost>(total_?)?cost(_?usd)?)"
    r"|(?P<times>ts|time|date(time)?|.*timestamp.*|(created?|start(ed)?|sent)_?(at|time|date)?)"
    r"|(?P<calls>tool_?(calls?|invocations|uses?|requests|results?))",
    re.IGNORECASE,
)
_NAMES = {"usage": USAGE, "cost": COST, "times": TIMES, "calls": CALLS}
_MAX_DEPTH = 3
_MAX_COST = 10**9


def read_spending(turn: v1.Turn, message: Json) -> None:
    """Take the model, usage and cost from the message or, as in gptme, its `metadata`."""
    metadata = message.get("metadata")
    for holder in (message, metadata) if isinstance(metadata, dict) else (message,):
        turn.model = turn.model or values.label(holder, "model")
        # What is malformed stays unread, and `unread` then says so.
        with suppress(InvalidInput):
            counts = fields.optional_child(holder, "usage")
            if not turn.usage.ByteSize() and (usage := _usage(counts)).ByteSize():
                turn.usage.CopyFrom(usage)
        cost = holder.get("cost")
        if isinstance(cost, int | Decimal) and cost is not True and 0 < cost < _MAX_COST:
            # A sum for all kinds of token is kept as the output's.
            turn.usage.output_cost = float(cost)


def signs(holder: Json, depth: int = 1) -> Iterator[str]:
    """What the keys beside a message, or beside a list of them, appear to hold."""
    for key, value in holder.items():
        if not value or value is True or (depth == 1 and key in CONTENT):
            continue
        if found := _SIGNS.fullmatch(key):
            yield _NAMES[found.lastgroup or ""]
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from signs(value, depth + 1)


def unread(turn: v1.Turn, message: Json) -> set[str]:
    """What a message appears to have, and its turn lacks."""
    usage, found = turn.usage, set(signs(message))
    if usage.input_tokens or usage.output_tokens or usage.cache_read_tokens:
        found.discard(USAGE)
    if usage.output_cost:
        found.discard(COST)
    if turn.HasField("created_at"):
        found.discard(TIMES)
    return found


def _usage(counts: Json) -> v1.Usage:
    def count(*keys: str) -> int:
        return max(fields.tokens(counts, key, "usage.") for key in keys)

    if "prompt_tokens" in counts:
        return (
            fields.openai_usage({"usage": counts}, "prompt_tokens", "completion_tokens")
            or v1.Usage()
        )
    return v1.Usage(
        input_tokens=count("input_tokens"),
        output_tokens=count("output_tokens"),
        cache_read_tokens=count("cache_read_tokens", "cache_read_input_tokens"),
        cache_write_tokens=count("cache_creation_tokens", "cache_creation_input_tokens"),
    )
