"""One message of a Gemini CLI chat as turns: what was said, its calls, and their results."""

from collections.abc import Callable
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats import messages
from threadd.formats.files import values
from threadd.formats.messages import fields, parts
from threadd.formats.messages.fields import Json

_ROLES = {"user": "user", "gemini": "assistant"}
_PROSE = ("text", "reasoning")
_NOTES = ("<session_context>", "<hook_context>")


def pieces(message: Json, name: str, is_new: Callable[[str], bool]) -> list[tuple[str, v1.Turn]]:
    """The pieces that are new, each with a key. The first stands for the message's line.

    Its key is empty if the message was seen before.
    """
    if not (role := _ROLES.get(values.kind(message, "type"))):
        return [(f"message {name}" if is_new(f"message {name}") else "", v1.Turn(role="event"))]
    content = _parts(message.get("content"), "content")
    if not any(part.HasField("reasoning") for part in content):
        content[:0] = [_thought(thought) for thought, _ in fields.children(message, "thoughts")]
    for number, (call, at) in enumerate(fields.children(message, "toolCalls")):
        content += _exchange(call, values.label(call, "id") or f"{name}-{number}", at)
    usage = _usage(fields.optional_child(message, "tokens"))

    said = [p for p in content if p.WhichOneof("kind") not in ("tool_call", "tool_result")]
    turn = v1.Turn(role="event", model=values.label(message, "model"))
    key = f"message {name}" if is_new(f"message {name}") else ""
    if key and any(part.text or not part.HasField("text") for part in said):
        turn.MergeFrom(v1.Turn(role=role, parts=said))
        turn.injected = role == "user" and _first_text(turn).startswith(_NOTES)
    if usage and is_new(f"usage {name}"):
        turn.usage.CopyFrom(usage)
    found = [(key, turn)]
    for kind, owner in (("tool_call", "assistant"), ("tool_result", "tool")):
        keyed = [(_key(part, name), part) for part in content if part.WhichOneof("kind") == kind]
        if fresh := [(key, part) for key, part in keyed if is_new(key)]:
            model = turn.model if owner == "assistant" else ""
            found.append(
                (fresh[0][0], v1.Turn(role=owner, parts=[p for _, p in fresh], model=model))
            )
    return found


def is_withheld(turn: v1.Turn) -> bool:
    """Whether the tool leaves the turn out when it resumes a chat: a command, or its own note."""
    return turn.role == "user" and _first_text(turn).startswith(("/", "?", *_NOTES))


def gist(turn: v1.Turn) -> list[str]:
    """What stays the same when the tool writes a message again, with its long outputs masked."""
    text = "".join(part.text for part in turn.parts).strip()
    others = [_key(part, "") for part in turn.parts if part.WhichOneof("kind") not in _PROSE]
    return [turn.role, text, *others] if text or others else []


def _key(part: v1.Part, message: str) -> str:
    id = part.tool_call.id or part.tool_result.call_id
    name = part.tool_call.name or part.tool_result.name
    return f"{part.WhichOneof('kind')} {id or f'{message} {name}'}"


def _first_text(turn: v1.Turn) -> str:
    return turn.parts[0].text.lstrip() if turn.parts else ""


def _parts(content: Any, path: str) -> list[v1.Part]:
    """Content is text, one of Gemini's parts, or a list of either."""
    listed = content if isinstance(content, list) else [content] if content else []
    blocks = [{"text": b} if isinstance(b, str) else fields.as_object(b, path) for b in listed]
    return list(messages.to_turn("gemini", {"parts": blocks}).parts)


def _thought(thought: Json) -> v1.Part:
    said = (values.label(thought, key) for key in ("subject", "description"))
    return parts.reasoning("\n".join(filter(None, said)))


def _exchange(call: Json, id: str, at: str) -> list[v1.Part]:
    name = fields.string(call, "name", at)
    request = parts.tool_call(id, name, jsontext.dumps(fields.optional_child(call, "args", at)))
    if not (answer := _parts(call.get("result"), f"{at}result")):
        return [request]
    has_failed = values.kind(call, "status") in ("error", "cancelled")
    # After a checkpoint, each call holds the results of all the calls that were made with it.
    own = [p for p in answer if p.HasField("tool_result") and p.tool_result.call_id in (id, "")]
    extras = parts.tool_result(id, name, (p for p in answer if not p.HasField("tool_result")))
    result = own[0].tool_result if own else extras.tool_result
    if own:
        result.media.extend(extras.tool_result.media)
        result.text = "\n".join(filter(None, (result.text, extras.tool_result.text)))
    result.call_id, result.is_error = id, result.is_error or has_failed
    return [request, v1.Part(tool_result=result)]


def _usage(tokens: Json) -> v1.Usage | None:
    def count(*names: str) -> int:
        return sum(fields.tokens(tokens, name, "tokens.") for name in names)

    if not tokens:
        return None
    return fields.usage(
        prompt=count("input", "tool"),
        output=count("output", "thoughts"),
        cache_read=count("cached"),
    )
