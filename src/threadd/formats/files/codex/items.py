"""The messages of a rollout, which are items of OpenAI's Responses."""

import re

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import values
from threadd.formats.messages import fields, parts
from threadd.formats.messages.fields import Json

NAME = "codex"

_MESSAGE = re.compile(r"message|reasoning|compaction(_summary)?|\w+_call(_output)?")
# Matches text that Codex inserts as if the user had typed it.
_WRAPPER = re.compile(
    r"\s*(<(environment_context|user_instructions|user_shell_command|turn_aborted|skill"
    r"|subagent_notification|recommended_plugins)>|<hook_prompt\b|# AGENTS\.md instructions)"
)
# An editor puts its notes first, and what the user typed after this heading.
_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_IMAGE_TAG = re.compile(r"</?image\b[^>]*>")


def to_turn(item: Json) -> v1.Turn:
    kind = values.kind(item, "type") or ("message" if "role" in item else "")
    if kind in ("tool_search_call", "tool_search_output") and item.get("call_id"):
        return _tool_search(kind, item)
    if not _MESSAGE.fullmatch(kind):
        return v1.Turn(role="event")
    plain = values.with_plain_types(item) | {
        "type": kind,
        "role": values.kind(item, "role") or None,
    }
    turn = messages.to_turn("openai-responses", plain)
    if turn.role == "user":
        turn.injected = any(_WRAPPER.match(part.text) for part in turn.parts) and not typed(turn)
    return turn


def typed(turn: v1.Turn) -> str:
    """What the user typed of a turn."""
    texts = (part.text for part in turn.parts if not _WRAPPER.match(part.text))
    words = (_REQUEST.split(text)[-1].strip() for text in texts if not _IMAGE_TAG.fullmatch(text))
    return "\n".join(filter(None, words))


def _tool_search(kind: str, item: Json) -> v1.Turn:
    call_id = fields.string(item, "call_id")
    if kind == "tool_search_call":
        call = parts.tool_call(call_id, "tool_search", fields.json_text(item, "arguments"))
        return v1.Turn(role="assistant", parts=[call])
    found = [v1.Part(text=fields.json_text(item, "tools"))]
    return v1.Turn(role="tool", parts=[parts.tool_result(call_id, "tool_search", found)])
