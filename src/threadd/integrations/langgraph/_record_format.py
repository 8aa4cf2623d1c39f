"""The bytes of the saver's records: MessagePack, compressed against LangGraph's usual words."""

from typing import Any

import ormsgpack
import zstandard

from threadd.formats import checkpoints


def pack(value: Any) -> bytes:
    return checkpoints.compress(ormsgpack.packb(value, default=tuple))


def unpack(packed: bytes) -> Any:
    return ormsgpack.unpackb(checkpoints.decompress(packed))


def unpacked_size(packed: bytes) -> int:
    return zstandard.frame_content_size(packed)
