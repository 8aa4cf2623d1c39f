"""Prepares images and files for a request, or replaces them with text."""

import base64
import mimetypes
import re
from collections.abc import Callable

from threadd import v1
from threadd.common.errors import quoted
from threadd.common.text import unless_binary
from threadd.formats.messages import media as encoded
from threadd.formats.messages.request.model import Fix, Repairs

# Loads an artifact by id, with its bytes in `inline`. It returns None if the artifact is gone.
LoadArtifact = Callable[[str], v1.Media | None]

PDF = "application/pdf"
# OpenAI refuses a file without a name.
UNNAMED_PDF = "document.pdf"
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
ANY_IMAGE = "image/*"
# No provider reads these, but they can be converted.
BITMAP_TYPES = ("image/bmp", "image/x-ms-bmp")
# What is uploaded to Gemini has an address, but nobody else can download it.
_GEMINI_FILES = "https://generativelanguage.googleapis.com/"
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-"),
}
# Only Python's built-in table is used, so that a request does not depend on the machine.
_BY_EXTENSION = mimetypes.MimeTypes().types_map[True] | {
    ".gz": "application/gzip",
    ".md": "text/markdown",
    ".webp": "image/webp",
}


def prepare(
    seq: int,
    part: v1.Part,
    takes: Callable[[v1.Media], bool],
    load_artifact: LoadArtifact,
    repairs: Repairs,
) -> v1.Part:
    """An image or file that the provider takes, a text file's text, or a note of what is absent."""
    media = v1.Media()
    media.CopyFrom(part.image if part.HasField("image") else part.file)
    if media.artifact_id:
        if (stored := load_artifact(media.artifact_id)) is None:
            repairs.add(seq, Fix.MISSING_ARTIFACT, f"artifact {quoted(media.artifact_id)} is gone")
            return absent(media)
        media.inline = stored.inline
        media.media_type = media.media_type or stored.media_type
        media.name = media.name or stored.name
    elif media.url.startswith("data:"):
        media = encoded.from_url(media.url, name=media.name) or v1.Media(name=media.name)
    media.media_type = type_of(media) or (ANY_IMAGE if part.HasField("image") else "")
    if (text := as_text(media)) is not None:
        return v1.Part(text=f"[File: {media.name}]\n{text}" if media.name else text)
    if (media.url or media.inline) and takes(media):
        return v1.Part(image=media) if is_image(media) else v1.Part(file=media)
    what = quoted(media.name or media.media_type)
    repairs.add(seq, Fix.UNSUPPORTED_MEDIA, f"the format cannot carry {what} here")
    return absent(media)


def type_of(media: v1.Media) -> str:
    """The media type. The bytes decide first, because providers refuse a mismatch."""
    content = media.inline
    for media_type, signature in _SIGNATURES.items():
        if signature.match(content):
            return media_type
    if stated := media.media_type.partition(";")[0].strip().lower():
        return stated
    extension = (media.name or media.url.partition("?")[0]).rpartition(".")[2]
    return _BY_EXTENSION.get(f".{extension.lower()}", "")


def as_text(media: v1.Media) -> str | None:
    """The content of a text file, which every provider takes as plain text."""
    if media.media_type in (*IMAGE_TYPES, PDF) or media.media_type.startswith(("audio", "video")):
        return None
    text = unless_binary(media.inline)
    return text if text and text.strip() else None


def absent(media: v1.Media) -> v1.Part:
    what = media.name or media.url or media.media_type or "a file"
    return v1.Part(text=f"[Attachment not shown: {what}]")


def is_image(media: v1.Media) -> bool:
    return media.media_type.startswith("image/")


def is_common(media: v1.Media) -> bool:
    """Whether it is a PDF or an image of a kind that all providers read, inline or on the web."""
    if media.url:
        is_known = media.media_type in (*IMAGE_TYPES, PDF, ANY_IMAGE)
        is_on_web = media.url.startswith(("https://", "http://"))
        return is_known and is_on_web and not media.url.startswith(_GEMINI_FILES)
    return media.media_type in (*IMAGE_TYPES, PDF)


def base64_of(media: v1.Media) -> str:
    return base64.b64encode(media.inline).decode()


def url_of(media: v1.Media) -> str:
    return media.url or f"data:{media.media_type};base64,{base64_of(media)}"


def parts_of(result: v1.ToolResult) -> list[v1.Part]:
    return [v1.Part(image=item) if is_image(item) else v1.Part(file=item) for item in result.media]


def carried_after(seq: int, result: v1.ToolResult, repairs: Repairs) -> list[v1.Part]:
    """A result's media as parts of a user message, for a format whose results hold only text."""
    if not result.media:
        return []
    repairs.add(seq, Fix.MOVED_MEDIA, "a result's images and files follow it in a user message")
    return [v1.Part(text="[Attached to the tool result above]"), *parts_of(result)]
