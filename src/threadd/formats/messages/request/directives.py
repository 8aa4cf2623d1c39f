"""Anthropic's system messages that depend on their place: they expire, or change tools or effort.

Older models refuse every system message in the list, so a plain one joins the system prompt. Only
a model that takes them in the list knows these, which therefore stay there.
"""

from collections.abc import Iterator, Sequence

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.messages import anthropic, fields
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request.model import Fix, Repairs, Step

TOOL_CHANGES = ("tool_addition", "tool_removal")


def is_directive(native: Json | None) -> bool:
    if native is None or native["role"].lower() != "system":
        return False
    kinds = (block["type"] for block, _ in fields.blocks(native, "content"))
    is_set = _expires(native) or native.get("output_config")
    return bool(is_set) or any(kind in TOOL_CHANGES for kind in kinds)


def expires(turn: v1.Turn) -> bool:
    """Whether a system turn holds only until the next user message."""
    if turn.native.format != anthropic.NAME:
        return False
    try:
        return _expires(fields.as_object(jsontext.loads(turn.native.data, "the message")))
    except InvalidInput:
        return False


def _expires(native: Json) -> bool:
    return native.get("clear_at") == "next_user_message"


def without_expired(steps: Sequence[Step], repairs: Repairs, *, in_place: bool) -> Iterator[Step]:
    """With `in_place`, one between a user message and its reply stays, as the API then hides it."""
    if not any(step.messages[0].expires for step in steps):
        yield from steps
        return
    spoken = [at for at, step in enumerate(steps) if step.role != "system"]
    last_user = next((at for at in reversed(spoken) if _ends_with_user(steps[at])), 0)
    passed = 0
    for at, step in enumerate(steps):
        first = step.messages[0]
        passed += step.role != "system"
        if first.expires and at < last_user:
            follows_user = passed > 0 and _ends_with_user(steps[spoken[passed - 1]])
            is_placed = follows_user and steps[spoken[passed]].role == "assistant"
            if not (in_place and is_placed and first.native):
                repairs.add(first.seq, Fix.EXPIRED_SYSTEM, "an expired system turn was left out")
                continue
        yield step


def _ends_with_user(step: Step) -> bool:
    return step.role != "assistant" or bool(step.results)
