"""Makes a smaller, still copy of an image. The same input always gives the same bytes."""

import io
import math

from PIL import Image, ImageOps

from threadd.daemon.core.artifacts.image_decoder import TooManyPixels

_KINDS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
# A picture in one of these may be a drawing or a screenshot, whose text JPEG would blur.
_LOSSLESS = ("PNG", "GIF", "BMP")
_JPEG_QUALITY = 85
# Each further attempt aims this far under the size that it needs, so that there are few.
_MARGIN = 0.9


def header(data: bytes) -> tuple[int, int, bool]:
    """The width, the height, and whether it is an animated GIF. No pixel is decoded."""
    with Image.open(io.BytesIO(data), formats=_KINDS) as image:
        return *image.size, image.format == "GIF" and getattr(image, "is_animated", False)


def scale(data: bytes, side: int, max_bytes: int, max_pixels: int) -> tuple[bytes, str]:
    """The first frame, as PNG or JPEG within `side` pixels and `max_bytes`, and its media type."""
    with Image.open(io.BytesIO(data), formats=_KINDS) as original:
        factor = min(1, side / max(original.size))
        # A JPEG can be decoded at a fraction of its size.
        original.draft(
            None, (math.ceil(original.width * factor), math.ceil(original.height * factor))
        )
        if original.width * original.height > max_pixels:
            raise TooManyPixels(original.width * original.height)
        is_lossless = original.format in _LOSSLESS
        ImageOps.exif_transpose(original, in_place=True)
        image = _in_rgb(original)
    # The sharper filter is for text. It takes half as long again, and a photo does not need it.
    resample = Image.Resampling.LANCZOS if is_lossless else Image.Resampling.BICUBIC
    image.thumbnail((side, side), resample)
    if is_lossless and len(copy := _encoded(image, "PNG")) <= max_bytes:
        return copy, "image/png"
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while len(copy := _encoded(image, "JPEG", quality=_JPEG_QUALITY)) > max_bytes:
        side = int(max(image.size) * math.sqrt(max_bytes / len(copy)) * _MARGIN)
        image.thumbnail((side, side), resample)
    return copy, "image/jpeg"


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Converting would clip 16 bits, and not scale them.
        image = image.point(lambda value: value / 256)
    converted = image.convert("RGBA" if image.has_transparency_data else "RGB")
    converted.info.clear()
    return converted


def _encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()
