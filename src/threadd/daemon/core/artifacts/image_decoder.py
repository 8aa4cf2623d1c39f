"""Measures an image. Headers are read first, so that an image past the limit is never decoded."""

import io
import struct
from collections.abc import Iterable, Iterator
from itertools import repeat

from PIL import Image, PngImagePlugin

from threadd.common.limits import MIB

Size = tuple[int, int]

# Even a tiny frame takes time to decode, so each counts for at least this many pixels.
_SMALLEST_FRAME = 32 * 32

# `measure` applies its own pixel limit, and image editors write more metadata than Pillow allows.
Image.MAX_IMAGE_PIXELS = None
PngImagePlugin.MAX_TEXT_CHUNK = 64 * MIB


class TooManyPixels(Exception):
    def __init__(self, pixels: int) -> None:
        self.pixels = pixels


def measure(data: bytes, media_type: str, max_pixels: int) -> Size:
    """The image's size, once every frame has been decoded."""
    kind = media_type.removeprefix("image/").upper()
    # Pillow allocates a canvas when it opens a GIF or WebP, so their headers are checked here.
    if kind == "GIF":
        _check_pixel_count(_gif_frames(data), max_pixels)
    elif kind == "WEBP":
        _check_pixel_count([_webp_canvas(data)], max_pixels)
    with Image.open(io.BytesIO(data), formats=[kind]) as image:
        size = image.size
        # The further pictures in a camera's JPEG are previews and depth maps, not frames.
        frames = 1 if kind == "JPEG" else getattr(image, "n_frames", 1)
        _check_pixel_count(repeat(size, frames), max_pixels)
        image.draft(None, (1, 1))  # A JPEG is still read to its end, but scaled down.
        for frame in range(frames):
            image.seek(frame)
            image.load()
    return size


def _check_pixel_count(frames: Iterable[Size], max_pixels: int) -> None:
    pixels = 0
    for index, (width, height) in enumerate(frames):
        pixels += max(width * height, _SMALLEST_FRAME if index else 0)
        if pixels > max_pixels:
            raise TooManyPixels(pixels)


def _gif_frames(data: bytes) -> Iterator[Size]:
    """The size of the canvas at each frame. A frame that extends past the canvas enlarges it."""

    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    width, height, flags = struct.unpack_from("<HHB", data, 6)
    at = 13 + palette_bytes(flags)
    while at < len(data) and (block := data[at : at + 1]) != b";":
        if block == b",":
            left, top, wide, high, flags = struct.unpack_from("<HHHHB", data, at + 1)
            width, height = max(width, left + wide), max(height, top + high)
            yield width, height
            at += 11 + palette_bytes(flags)
        elif block == b"!":
            at += 2
        else:  # Decoders skip a stray byte.
            at += 1
            continue
        while at < len(data) and data[at]:
            at += 1 + data[at]
        at += 1


def _webp_canvas(data: bytes) -> Size:
    def bits(offset: int, skip: int, count: int) -> int:
        return int.from_bytes(data[offset : offset + 4], "little") >> skip & (1 << count) - 1

    match data[12:16]:
        case b"VP8X":
            return bits(24, 0, 24) + 1, bits(27, 0, 24) + 1
        case b"VP8L":
            return bits(21, 0, 14) + 1, bits(21, 14, 14) + 1
        case b"VP8 ":
            return bits(26, 0, 14), bits(28, 0, 14)
    raise ValueError("no WebP header")
