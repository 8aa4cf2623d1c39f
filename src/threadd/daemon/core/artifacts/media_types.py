"""Decides an upload's media type. For an image the content decides, and otherwise the caller."""

import codecs
import os
import re

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import KIB
from threadd.daemon.core.artifacts.images import OPAQUE_REMEDY
from threadd.formats.messages.request.attachments import IMAGE_TYPES, type_of

OPAQUE = "application/octet-stream"
# How much of a file's beginning `decide` needs.
START_BYTES = 8 * KIB

_IMAGE_CLAIM = re.compile(r"image/(x-)?(a?png|p?jpe?g|gif|webp)(;|$)")
_WELL_FORMED = re.compile(r"([\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}) *(;[ -~]{0,255})?", re.ASCII)


def claimed(header: v1.PutArtifactRequest) -> str:
    """The media type that the caller gave or that the name implies, if there is one."""
    if not header.media_type.strip():
        return type_of(v1.Media(name=os.path.splitext(header.name)[1]))
    if match := _WELL_FORMED.fullmatch(header.media_type.strip()):
        return match[1].lower() + (match[2] or "")
    raise InvalidInput(
        f"media_type {quoted(header.media_type)} is no media type; give one like text/plain"
    )


def decide(claim: str, start: bytes) -> str:
    shown = type_of(v1.Media(inline=start))
    if shown in IMAGE_TYPES:
        return shown
    if _IMAGE_CLAIM.match(claim):
        raise InvalidInput(
            f"the file's name or media_type says {claim}, but it is no PNG, JPEG, GIF or WebP;"
            f" give its true media_type, or {OPAQUE_REMEDY}"
        )
    return claim or shown or ("text/plain" if _is_text(start) else OPAQUE)


def _is_text(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start, final=len(start) < START_BYTES)
    except UnicodeDecodeError:
        return False
    return b"\0" not in start
