"""What Context does in its worker process: all that decodes an image, a PDF or a large turn.

Each function first takes the worker's state, which is the limit `max_image_pixels`.
"""

import io
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from threadd import v1
from threadd.daemon.core import codec
from threadd.daemon.core.artifacts import image_worker
from threadd.daemon.core.context import estimate, survey, writing
from threadd.daemon.core.context.estimate import Attachment
from threadd.daemon.core.context.media_limits import Bounds
from threadd.daemon.storage.rows_pb2 import TurnRow
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request import attachments, replacements


def set_up(max_pixels: int) -> int:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings would quote a user's file.
    return image_worker.set_up(max_pixels)


def survey_turn(max_pixels: int, frame: bytes, format: str, decodes: bool) -> survey.Survey:
    turn = _resolved(frame, format)
    found = survey.attachments_in(turn, format, partial(measure, max_pixels, decodes=decodes))
    outline = survey.outline(turn).SerializeToString()
    return survey.Survey(outline, estimate.weigh(turn, format), list(found), len(turn.parts))


def measure(max_pixels: int, data: bytes, stated_type: str, decodes: bool) -> Attachment:
    """What the bytes show. Without `decodes`, that is only what needs no decoder."""
    media = v1.Media(inline=data, media_type=stated_type)
    media.media_type = attachments.type_of(media)
    known = Attachment(media.media_type, len(data), is_text=attachments.as_text(media) is not None)
    if decodes and media.media_type in (*attachments.IMAGE_TYPES, *attachments.BITMAP_TYPES):
        from threadd.daemon.core.artifacts import image_scaler

        # Decoders raise many kinds of exception. A file that ours cannot read is left unmeasured.
        with suppress(Exception), image_worker.limited(max_pixels):
            width, height, is_animated = image_scaler.header(data)
            return known._replace(width=width, height=height, is_animated=is_animated)
    elif decodes and media.media_type == attachments.PDF:
        import pypdf

        with suppress(Exception), image_worker.limited(max_pixels):
            return known._replace(pages=len(pypdf.PdfReader(io.BytesIO(data)).pages))
    return known


def inline_media(_: int, frame: bytes, format: str, indexes: set[int]) -> dict[int, bytes]:
    """The bytes of some of a turn's attachments."""
    numbered = enumerate(media_in(_resolved(frame, format)))
    return {index: media.inline for index, media in numbered if index in indexes}


def scale(max_pixels: int, data: bytes, bounds: Bounds) -> tuple[bytes, str] | None:
    """A copy within the bounds and its media type, or None if the image cannot be decoded."""
    from threadd.daemon.core.artifacts import image_scaler

    with suppress(Exception), image_worker.limited(max_pixels):
        return image_scaler.scale(data, bounds.side, bounds.bytes, max_pixels)
    return None


def replace_media(
    _: int, frame: bytes, format: str, copies: Mapping[int, tuple[bytes, str] | None]
) -> bytes:
    """The frame of the turn with these attachments. None leaves one out."""
    turn = _resolved(frame, format)
    if turn.native.format != format:
        turn.ClearField("native")
    new = {at: copy and v1.Media(inline=copy[0], media_type=copy[1]) for at, copy in copies.items()}
    replacements.replace(turn, new)
    return codec.encode(turn.SerializeToString())


def write(_: int, job: writing.Job) -> bytes:
    return writing.write(job).SerializeToString()


def _resolved(frame: bytes, format: str) -> v1.Turn:
    turn = codec.decode_turn(0, TurnRow(frame=frame))
    replacements.resolve(turn, format)
    return turn
