"""What kind of file an upload is. For an image the content decides; otherwise the caller."""

import codecs
import mimetypes
import os
import re

from threadd import v1
from threadd.errors import InvalidInput, quoted
from threadd.images.checker import OPAQUE_REMEDY
from threadd.limits import KIB

OPAQUE = "application/octet-stream"
# How much of a file's beginning `decide` needs.
START_BYTES = 8 * KIB

IMAGES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_IMAGE_CLAIM = re.compile(r"image/(x-)?(a?png|p?jpe?g|gif|webp)(;|$)")
_WELL_FORMED = re.compile(r"([\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}) *(;[ -~]{0,255})?", re.ASCII)
# Python's own table rather than the machine's, with what its older releases lack.
_BY_SUFFIX = mimetypes.MimeTypes().types_map[True] | {
    ".gz": "application/gzip",
    ".md": "text/markdown",
    ".webp": "image/webp",
}


def claimed(header: v1.PutArtifactRequest) -> str:
    """What the caller or the name says that it is, if either does."""
    if not header.media_type.strip():
        return _BY_SUFFIX.get(os.path.splitext(header.name)[1].lower(), "")
    if match := _WELL_FORMED.fullmatch(header.media_type.strip()):
        return match[1].lower() + (match[2] or "")
    raise InvalidInput(
        f"media_type {quoted(header.media_type)} is no media type; give one like text/plain"
    )


def decide(claim: str, start: bytes) -> str:
    for media_type, signature in IMAGES.items():
        if signature.match(start):
            return media_type
    if _IMAGE_CLAIM.match(claim):
        raise InvalidInput(
            f"the file's name or media_type says {claim}, but it is no PNG, JPEG, GIF or WebP;"
            f" give its true media_type, or {OPAQUE_REMEDY}"
        )
    if claim:
        return claim
    if start.startswith(b"%PDF-"):
        return "application/pdf"
    return "text/plain" if _is_text(start) else OPAQUE


def _is_text(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start, final=len(start) < START_BYTES)
    except UnicodeDecodeError:
        return False
    return b"\0" not in start
