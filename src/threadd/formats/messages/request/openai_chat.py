"""Requests for OpenAI's Chat Completions: `messages`."""

from collections.abc import Iterator, Sequence

from threadd import v1
from threadd.formats.messages import fields, openai_chat
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments
from threadd.formats.messages.request.model import (
    Dialect,
    Message,
    Options,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

_AUDIO_FORMATS = {media_type: name for name, media_type in openai_chat.AUDIO_TYPES.items()}
_TEXT_BLOCKS = {"system": {"text"}, "tool": {"text"}, "assistant": {"text", "refusal"}}
# A stored message may have these fields of a completion, or of the SDK's parser, but no request.
_NOT_SENT = ("model", "usage", "annotations", "parsed")


def _adopt(native: Json, turn: v1.Turn) -> list[Piece] | None:
    """Content is sent as a whole, so each of its pieces has the message as its JSON."""
    blocks = [block for block, _ in fields.blocks(native, "content")]
    allowed = _TEXT_BLOCKS.get(turn.role)
    has_content = blocks or isinstance(native.get("content"), str)
    calls = native.get("tool_calls") if turn.role == "assistant" else None
    if (
        not (has_content or calls or (turn.role == "assistant" and _has_audio_or_refusal(native)))
        or native["role"].lower() == "function"
        or native.get("function_call")
        or any(allowed and block["type"] not in allowed for block in blocks)
        or any(isinstance(block.get("image_url"), str) for block in blocks)
    ):
        return None
    own_calls = iter(calls or ())
    return [
        Piece(turn.seq, part, next(own_calls) if part.HasField("tool_call") else native)
        for part in turn.parts
    ]


def _has_audio_or_refusal(native: Json) -> bool:
    return bool(native.get("audio") or native.get("refusal"))


def _takes_media(media: v1.Media, role: str) -> bool:
    if role == "assistant" or (media.url and not attachments.is_image(media)):
        return False
    return attachments.is_common(media) or media.media_type in _AUDIO_FORMATS


def _write(steps: list[Step], options: Options, repairs: Repairs) -> Json:
    return {"messages": [message for step in steps for message in _step(step, repairs)]}


def _step(step: Step, repairs: Repairs) -> Iterator[Json]:
    for group in step.grouped():
        yield repairs.checked(group, _message(group))
    carried = []
    for message in step.results:
        for piece in message.pieces:
            result = piece.part.tool_result
            written = _tidy(piece.own) if piece.own else {"role": "tool", "content": result.text}
            yield repairs.checked([message], written | {"tool_call_id": piece.call.id})
            carried += attachments.carried_after(piece.seq, result, repairs)
    if carried:
        yield {"role": "user", "content": [_block(part) for part in carried]}


def _tidy(native: Json) -> Json:
    kept = {
        key: value
        for key, value in native.items()
        if key not in (*_NOT_SENT, "tool_calls") and (key != "name" or value)
    }
    if kept.get("content") == []:
        kept["content"] = None
    if isinstance(audio := kept.get("audio"), dict) and "id" in audio:
        kept["audio"] = {"id": audio["id"]}
    return kept | {"role": native["role"].lower()}


def _message(group: Sequence[Message]) -> Json:
    pieces = list(pieces_of(group))
    if len(group) == 1 and group[0].native is not None:
        written = _tidy(group[0].native)
    elif group[0].role == "user" and [piece.kind for piece in pieces] != ["text"]:
        written = {"role": "user", "content": [_block(piece.part) for piece in pieces]}
    else:
        text = "\n\n".join(piece.part.text for piece in pieces if piece.kind == "text")
        written = {"role": group[0].role, "content": text or None}
    calls = [_call(piece) for piece in pieces if piece.kind == "tool_call"]
    return written | {"tool_calls": calls} if calls else written


def _call(piece: Piece) -> Json:
    call, own = piece.call, piece.own or {}
    kind, key = ("custom", "input") if own.get("type") == "custom" else ("function", "arguments")
    arguments = call.arguments if own else call.arguments or "{}"
    tool = own.get(kind, {}) | {"name": call.name, key: arguments}
    tool.pop("parsed_arguments", None)
    return own | {"id": call.id, "type": kind, kind: tool}


def _block(part: v1.Part) -> Json:
    if part.HasField("text"):
        return {"type": "text", "text": part.text}
    if part.HasField("image"):
        return {"type": "image_url", "image_url": {"url": attachments.url_of(part.image)}}
    file = part.file
    if audio := _AUDIO_FORMATS.get(file.media_type):
        sound = {"data": attachments.base64_of(file), "format": audio}
        return {"type": "input_audio", "input_audio": sound}
    source = {
        "filename": file.name or attachments.UNNAMED_PDF,
        "file_data": attachments.url_of(file),
    }
    return {"type": "file", "file": source}


DIALECT = Dialect(
    adopt=_adopt,
    takes_media=_takes_media,
    keeps_id=lambda call_id, repeats: bool(call_id),
    write=_write,
    longest_id=40,
)
