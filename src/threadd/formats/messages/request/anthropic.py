"""Requests for Anthropic's Messages: `system` and `messages`."""

from collections.abc import Iterator, Sequence

from threadd import v1
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments, content, dialogue, tool_pairs
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

# The SDK's replies can have null for these keys, but the API refuses null in a request.
_NEVER_NULL = ("caller", "content", "is_error")


def _blocks_of(holder: Json) -> list[Json]:
    return [block for block, _ in fields.blocks(holder, "content")]


def _adopt(native: Json, turn: v1.Turn) -> list[Piece] | None:
    pieces = [
        Piece(turn.seq, part, block if _is_valid(block, turn.role) else None)
        for part, block in zip(turn.parts, _blocks_of(native), strict=True)
    ]
    return pieces or None


def _is_valid(block: Json, role: str) -> bool:
    match block["type"]:
        case "text":
            return bool(block["text"].strip())
        case _ if role == "system":
            return False
        case "thinking":
            return bool(block.get("signature"))
        case "tool_use":
            return isinstance(block.get("input"), dict)
        case "tool_result":
            inner = _blocks_of(block)
            is_mute_error = block.get("is_error") and not inner
            return not is_mute_error and all(_is_valid(item, role) for item in inner)
        case "image" if block["source"].get("type") == "base64":
            return (
                role != "assistant" and block["source"].get("media_type") in attachments.IMAGE_TYPES
            )
    return True


def _write(steps: list[Step], repairs: Repairs) -> Json:
    system, groups = dialogue.arrange(list(_without_dangling_thinking(steps, repairs)), repairs)
    if groups and groups[-1][-1].role == "assistant":
        _trim_prefill(groups[-1][-1].pieces[-1], repairs)
    request: Json = {"system": _system(system, repairs)} if system else {}
    return request | {"messages": [_message(group, repairs) for group in groups]}


def _without_dangling_thinking(steps: Sequence[Step], repairs: Repairs) -> Iterator[Step]:
    """Drop thinking from the end of each reply, because the API refuses it there."""
    for step in steps:
        while step.messages and _is_thinking(step.messages[-1].pieces[-1]):
            last = step.messages[-1]
            last.pieces.pop()
            repairs.add(
                last.seq, Fix.DANGLING_REASONING, "thinking that led to nothing was left out"
            )
            if not last.pieces:
                step.messages.pop()
        if step.messages:
            yield step


def _is_thinking(piece: Piece) -> bool:
    return piece.kind == "reasoning" or piece.part.data.kind == content.REDACTED_THINKING


def _trim_prefill(piece: Piece, repairs: Repairs) -> None:
    if (text := piece.part.text.rstrip()) != piece.part.text:
        piece.part = v1.Part(text=text)
        piece.own = piece.own and piece.own | {"text": text}
        repairs.add(piece.seq, Fix.TRAILING_SPACE, "white space that ended the request was cut")


def _system(messages: Sequence[Message], repairs: Repairs) -> str | list[Json]:
    if any(message.native and isinstance(message.native["content"], list) for message in messages):
        return [_block(piece, repairs) for piece in pieces_of(messages)]
    return "\n\n".join(piece.part.text for piece in pieces_of(messages))


def _message(group: Sequence[Message], repairs: Repairs) -> Json:
    blocks = [_block(piece, repairs) for piece in pieces_of(group)]
    native = group[0].native
    written = {
        "role": "assistant" if group[0].role == "assistant" else "user",
        "content": native["content"] if native and _blocks_of(native) == blocks else blocks,
    }
    return repairs.checked(group, written)


def _block(piece: Piece, repairs: Repairs) -> Json:
    own = piece.own and {
        key: value
        for key, value in piece.own.items()
        if value is not None or key not in _NEVER_NULL
    }
    if piece.kind == "tool_call":
        block = own or {"type": "tool_use", "input": content.arguments_object(piece, repairs)}
        return block | {"id": piece.call.id, "name": piece.call.name}
    if piece.kind == "tool_result":
        return (own or _result(piece.part.tool_result)) | {"tool_use_id": piece.call.id}
    return own or _content(piece.part)


def _result(result: v1.ToolResult) -> Json:
    text = result.text if result.text.strip() else "The tool failed." if result.is_error else ""
    block: Json = {"type": "tool_result", "content": text}
    if result.media:
        words = [v1.Part(text=text)] if text else []
        block["content"] = [_content(part) for part in (*words, *attachments.parts_of(result))]
    return block | {"is_error": True} if result.is_error else block


def _content(part: v1.Part) -> Json:
    match part.WhichOneof("kind"):
        case "reasoning":
            thought = part.reasoning
            return {"type": "thinking", "thinking": thought.text, "signature": thought.signature}
        case "image":
            return {"type": "image", "source": _source(part.image)}
        case "file":
            block = {"type": "document", "source": _source(part.file)}
            return block | {"title": part.file.name} if part.file.name else block
    return {"type": "text", "text": part.text}


def _source(media: v1.Media) -> Json:
    if media.url:
        return {"type": "url", "url": media.url}
    return {"type": "base64", "media_type": media.media_type, "data": attachments.base64_of(media)}


DIALECT = Dialect(
    adopt=_adopt,
    takes_media=lambda media, role: role != "assistant" and attachments.is_common(media),
    keeps_id=lambda call_id, repeats: tool_pairs.is_plain(call_id) and not repeats,
    write=_write,
    rebuilds_reasoning=True,
)
