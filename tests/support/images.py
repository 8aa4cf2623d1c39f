"""Images, and headers that claim sizes which no test could afford to draw."""

import io
import struct
import zlib

from PIL import Image

KINDS = ("png", "jpeg", "gif", "webp")


def picture(kind="png", size=(30, 20), frames=1, **options):
    shades = [Image.linear_gradient("L").rotate(7 * n).resize(size) for n in range(frames)]
    first, *others = (shade.convert("RGB") for shade in shades)
    data = io.BytesIO()
    animation = {"save_all": True, "append_images": others} if others else {}
    first.save(data, kind, **animation, **options)
    return data.getvalue()


def claiming(kind, side):
    """A small image whose header says that it is `side` pixels wide and high."""
    data = bytearray(picture(kind))
    if kind == "png":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif kind == "jpeg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into("<HH", data, 6 if kind == "gif" else 26, side, side)
    return bytes(data)


def gif_of_dots(frames, canvas=1, left=0):
    """An animation in which each frame is one pixel."""
    header = b"GIF89a" + struct.pack("<HHBBB", canvas, canvas, 0x80, 0, 0) + b"\0\0\0\xff\xff\xff"
    frame = b"," + struct.pack("<HHHHB", left, left, 1, 1, 0) + b"\x02\x02\x44\x01\0"
    return header + frame * frames + b";"
