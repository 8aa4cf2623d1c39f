"""Requests for Google's Gemini: `system_instruction` and `contents`."""

from collections.abc import Iterable, Iterator, Sequence

from threadd import v1
from threadd.formats.messages import gemini
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments, content, dialogue
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

# Google's stand-in for the signature of a call that another model made.
NO_SIGNATURE = "skip_thought_signature_validator"


def _adopt(native: Json, turn: v1.Turn) -> list[Piece] | None:
    pieces = []
    for block in native["parts"]:
        part = gemini.read_block(block, "")
        has_content = part.text or not part.HasField("text") or _signature(block)
        is_valid = bool(part.text) if turn.role == "system" else has_content
        pieces.append(Piece(turn.seq, part, block if is_valid else None))
    return pieces or None


def _signature(block: Json) -> object:
    return block.get(gemini.spelling(block, "thought_signature"))


def _takes_media(media: v1.Media, role: str) -> bool:
    is_known = attachments.is_common(media) or media.media_type.startswith(("audio/", "video/"))
    if media.url:
        return media.url.startswith(("https://", "http://", "gs://"))
    return is_known or media.media_type in ("image/heic", "image/heif")


def _write(steps: list[Step], repairs: Repairs) -> Json:
    for step in steps:
        _order_results(step)
    system, groups = dialogue.arrange(steps, repairs)
    # Gemini checks signatures only after the last user message.
    spoke = max((at for at, group in enumerate(groups) if group[0].role == "user"), default=0)
    contents = [
        written
        for at, group in enumerate(groups)
        for written in _contents(group, at > spoke, repairs)
    ]
    instruction = {"parts": _blocks(pieces_of(system), repairs)}
    return ({"system_instruction": instruction} if system else {}) | {"contents": contents}


def _order_results(step: Step) -> None:
    """Sort results into the order of their calls, because Gemini may pair them by position."""
    if len(step.results) > 1 or any(message.native is None for message in step.results):
        ordered = [call.partner for call in step.calls if call.partner]
        for message in step.results:
            message.pieces = []
        step.results[0].pieces = ordered


def _contents(group: Sequence[Message], is_current: bool, repairs: Repairs) -> Iterator[Json]:
    pieces = list(pieces_of(group))
    blocks = _blocks(pieces, repairs)
    call = next((piece for piece in pieces if piece.kind == "tool_call"), None)
    if is_current and call and call.own is None:
        block = next(block for block in blocks if "function_call" in block)
        if not _signature(block):
            block["thought_signature"] = NO_SIGNATURE
            repairs.add(call.seq, Fix.UNSIGNED_CALL, "a call got the stand-in thought signature")
    written = {"role": "model" if group[0].role == "assistant" else "user", "parts": blocks}
    yield repairs.checked(group, written)
    carried = [
        part
        for piece in pieces
        if piece.own is None
        for part in attachments.carried_after(piece.seq, piece.part.tool_result, repairs)
    ]
    if carried:
        yield {"role": "user", "parts": [_content(part) for part in carried]}


def _blocks(pieces: Iterable[Piece], repairs: Repairs) -> list[Json]:
    blocks = []
    signed: Json = {}
    for piece in pieces:
        if piece.own is not None:
            blocks.append(_own(piece, piece.own))
        elif piece.kind == "reasoning" and not piece.part.reasoning.text:
            # The Gemini reader stores the next part's signature in an empty reasoning part.
            signed = {"thought_signature": piece.part.reasoning.signature}
        else:
            blocks.append(_block(piece, repairs) | signed)
            signed = {}
    return [*blocks, {"text": ""} | signed] if signed else blocks


def _own(piece: Piece, block: Json) -> Json:
    if piece.kind not in ("tool_call", "tool_result"):
        return block
    is_call = piece.kind == "tool_call"
    key = gemini.spelling(block, "function_call" if is_call else "function_response")
    inner = block[key] | {"name": piece.call.name}
    if piece.call.id:
        inner["id"] = piece.call.id
    if not is_call and inner.get("response") is None:
        inner["response"] = {}
    return block | {key: inner}


def _block(piece: Piece, repairs: Repairs) -> Json:
    call = piece.call
    named = ({"id": call.id} if call.id else {}) | {"name": call.name}
    if piece.kind == "tool_call":
        return {"function_call": named | {"args": content.arguments_object(piece, repairs)}}
    if piece.kind == "tool_result":
        result = piece.part.tool_result
        response = None if result.is_error else content.structured_object(piece, repairs)
        response = response or {"error" if result.is_error else "output": result.text}
        return {"function_response": named | {"response": response}}
    return _content(piece.part)


def _content(part: v1.Part) -> Json:
    if part.HasField("text"):
        return {"text": part.text}
    if part.HasField("reasoning"):
        thought = part.reasoning
        return {"text": thought.text, "thought": True, "thought_signature": thought.signature}
    media = part.image if part.HasField("image") else part.file
    is_typed = media.media_type and not media.media_type.endswith("*")
    typed = {"mime_type": media.media_type} if is_typed else {}
    if media.url:
        return {"file_data": typed | {"file_uri": media.url}}
    return {"inline_data": typed | {"data": attachments.base64_of(media)}}


DIALECT = Dialect(
    adopt=_adopt,
    takes_media=_takes_media,
    keeps_id=lambda call_id, repeats: True,
    write=_write,
    rebuilds_reasoning=True,
)
