"""Puts other images in a turn, or takes files out of it, in its parts and in its native JSON."""

from collections.abc import Mapping
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.messages import anthropic, parser
from threadd.formats.messages import media as encoded
from threadd.formats.messages.request import attachments

_TYPE_KEYS = ("media_type", "mime_type", "mimeType")
_URL_KEYS = ("url", "image_url", "file_data")


def may_hide_images(turn: v1.Turn, format: str) -> bool:
    """Whether the request may hold images inside a document, which the turn's parts do not show."""
    if not turn.native.format == format == anthropic.NAME:
        return False
    data = turn.native.data
    return b'"document"' in data and b'"image"' in data


def resolve(turn: v1.Turn, format: str) -> None:
    """Change the turn so that its parts hold the very images and files that a request would."""
    hides_images = may_hide_images(turn, format)
    if hides_images or (turn.native.format == format and any(True for _ in encoded.media_in(turn))):
        try:
            native = jsontext.loads(turn.native.data, "the message")
            if hides_images:
                _open_documents(native)
            parts = parser.to_turn(format, native).parts
        except InvalidInput:
            return
        del turn.parts[:]
        turn.parts.extend(parts)
    for media in encoded.media_in(turn):
        if media.url.startswith("data:") and (
            inline := encoded.from_url(media.url, "", media.name)
        ):
            media.CopyFrom(inline)


def _open_documents(holder: Any) -> None:
    """Put the blocks of each document that is made of blocks in its place."""
    if isinstance(holder, dict) and isinstance(blocks := holder.get("content"), list):
        holder["content"] = []
        for block in blocks:
            _open_documents(block)
            match block:
                case {"type": "document", "source": {"content": list(inner)}}:
                    holder["content"] += inner
                case _:
                    holder["content"].append(block)


def replace(turn: v1.Turn, replacements: Mapping[int, v1.Media | None]) -> None:
    """Replace a resolved turn's media, counted as `media_in` yields them. None leaves a note."""
    by_content = {}
    for index, media in enumerate(encoded.media_in(turn)):
        if (new := replacements.get(index)) is not None:
            by_content[media.inline] = new
            media.inline, media.media_type = new.inline, new.media_type
    if gone := {index for index, new in replacements.items() if new is None}:
        _remove(turn, gone)
        turn.ClearField("native")  # A note is a block of another kind, so the turn is rebuilt.
    elif turn.native.format in parser.FORMATS:
        try:
            native = jsontext.loads(turn.native.data, "the message")
        except InvalidInput:
            return
        _swap(native, by_content)
        turn.native.data = jsontext.encoded(native)


def _remove(turn: v1.Turn, gone: set[int]) -> None:
    index = 0
    for part in turn.parts:
        if (kind := part.WhichOneof("kind")) in ("image", "file"):
            if index in gone:
                part.text = attachments.absent(getattr(part, kind)).text
            index += 1
        elif kind == "tool_result":
            result = part.tool_result
            places = [at for at in range(len(result.media)) if index + at in gone]
            index += len(result.media)
            if notes := [attachments.absent(result.media[at]).text for at in places]:
                result.text = "\n".join(filter(None, [result.text or result.structured, *notes]))
            for at in reversed(places):
                del result.media[at]


def _swap(value: Any, by_content: Mapping[bytes, v1.Media]) -> None:
    """Every format holds an image either as a `data:` URL, or as `data` beside its media type."""
    if isinstance(value, dict):
        for key, text in value.items():
            if not isinstance(text, str):
                _swap(text, by_content)
            elif key == "data":
                if (old := encoded.from_base64(text, "")) and (new := by_content.get(old.inline)):
                    value[key] = attachments.base64_of(new)
                    value.update({name: new.media_type for name in _TYPE_KEYS if value.get(name)})
            elif key in _URL_KEYS and text.startswith("data:"):
                old = encoded.from_url(text)
                if old and (new := by_content.get(old.inline)):
                    value[key] = attachments.url_of(new)
    elif isinstance(value, list):
        for item in value:
            _swap(item, by_content)
