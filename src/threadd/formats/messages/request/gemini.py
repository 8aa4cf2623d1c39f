"""Requests for Google's Gemini: `system_instruction` and `contents`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from threadd import v1
from threadd.common.errors import quoted
from threadd.formats.messages import gemini
from threadd.formats.messages.fields import Json
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request import attachments, content, dialogue
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Options,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

# Google's stand-in for the signature of a call that another model made.
NO_SIGNATURE = "skip_thought_signature_validator"
# Google knows the type of a file that was uploaded to it, and of a video on YouTube.
_NEEDS_NO_TYPE = re.compile(
    r"https://([\w-]*generativelanguage\.googleapis\.com|(www\.|m\.)?youtube\.com|youtu\.be)/"
)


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
        is_reachable = media.url.startswith(("https://", "http://", "gs://"))
        return is_reachable and media.media_type != "image/gif"
    return is_known or media.media_type in ("image/heic", "image/heif")


def _write(steps: list[Step], options: Options, repairs: Repairs) -> Json:
    for step in steps:
        _order_results(step)
        for piece in pieces_of((*step.messages, *step.results)):
            _type_addresses(piece, repairs)
    system, groups = dialogue.arrange(steps, repairs)
    # Gemini checks signatures only after the last user message. A stable request signs the earlier
    # calls too, or it would change whenever the user speaks.
    spoke = max((at for at, group in enumerate(groups) if group[0].role == "user"), default=0)
    contents = [
        written
        for at, group in enumerate(groups)
        for written in _contents(group, at > spoke or options.stable, repairs)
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


def _type_addresses(piece: Piece, repairs: Repairs) -> None:
    """Give each address a media type, which Gemini requires. One with no extension gets a guess."""

    def type_for(media: v1.Media, is_image: bool) -> str:
        if (known := attachments.type_of(media)) and known != attachments.ANY_IMAGE:
            return known
        if _NEEDS_NO_TYPE.match(media.url):
            return ""
        guess = "image/jpeg" if is_image else attachments.PDF
        repairs.add(piece.seq, Fix.MEDIA_TYPE, f"{quoted(media.url)} was taken to be {guess}")
        return guess

    if piece.kind not in ("image", "file", "tool_result"):
        return
    holder = v1.Turn(parts=[piece.part])  # This is a copy, which may be changed.
    for media in media_in(holder):
        if not media.url or media.media_type not in ("", attachments.ANY_IMAGE):
            continue
        if piece.own is None:
            media.media_type = type_for(media, attachments.is_image(media))
            piece.part = holder.parts[0]
        elif piece.kind != "tool_result" and (media_type := type_for(media, is_image=True)):
            key = gemini.spelling(piece.own, "file_data")
            source = {k: v for k, v in piece.own[key].items() if k not in ("mime_type", "mimeType")}
            piece.own = piece.own | {key: source | {"mime_type": media_type}}


def _contents(group: Sequence[Message], signs_calls: bool, repairs: Repairs) -> Iterator[Json]:
    pieces = list(pieces_of(group))
    blocks = _blocks(pieces, repairs)
    call = next((piece for piece in pieces if piece.kind == "tool_call"), None)
    if signs_calls and call and call.own is None:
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
    typed = {"mime_type": media.media_type} if media.media_type else {}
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
