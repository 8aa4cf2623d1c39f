"""Redacts bytes that no schema describes, if they are MessagePack, JSON or text."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack

from threadd.formats.redaction.redactor import Redactor, is_json, is_structure

# Bytes that are no longer than this are taken for a digest or an id, and not for content.
_DIGEST_BYTES = 32


class Rewritten(NamedTuple):
    data: bytes
    # Whether a text is still in it, or may be in a part that cannot be read, such as ciphertext.
    is_incomplete: bool


def rewrite(data: bytes, redactor: Redactor, kept: Collection[str] = ()) -> Rewritten:
    """Bytes that hold none of the texts come back as they are."""
    walk = _Walk(redactor, kept)
    return Rewritten(walk.rewrite(data), walk.is_incomplete)


class _Walk:
    def __init__(self, redactor: Redactor, kept: Collection[str]) -> None:
        self._redactor, self._kept = redactor, kept
        self.is_incomplete = False

    def rewrite(self, data: bytes) -> bytes:
        with suppress(ValueError, TypeError, RecursionError, msgpack.UnpackException):
            value = _unpack(data)
            return data if (redacted := self._value(value)) == value else _pack(redacted)
        try:
            text = data.decode()
        except UnicodeDecodeError:
            self.is_incomplete |= len(data) > _DIGEST_BYTES or self._redactor.is_in(data)
            return data
        if not is_json(text):
            return self._redactor.text(text).encode()
        text = self._redactor.json(text, kept=self._kept)
        self.is_incomplete |= self._redactor.json(text) != text
        return text.encode()

    def _value(self, value: Any, key: str = "", is_key: bool = False) -> Any:
        if isinstance(value, msgpack.ExtType):
            return msgpack.ExtType(value.code, self._extension(value.data))
        if isinstance(value, tuple):
            return tuple(self._value(item) for item in value)
        if isinstance(value, dict):
            return {self._value(k, is_key=True): self._value(v, str(k)) for k, v in value.items()}
        if isinstance(value, bytes):
            return self.rewrite(value)
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        if (redacted := self._redactor.text(text := str(value))) == text:
            return value
        if is_structure(text, key, is_key, isinstance(value, int)):
            self.is_incomplete |= isinstance(value, str)
            return value
        return redacted

    def _extension(self, data: bytes) -> bytes:
        """LangGraph packs an object as its module, its class, its fields, and perhaps a method."""
        with suppress(ValueError, TypeError, RecursionError, msgpack.UnpackException):
            match _unpack(data):
                case (str(module), str(name), fields, *method):
                    redacted = self._value(fields)
                    return data if redacted == fields else _pack((module, name, redacted, *method))
        return self.rewrite(data)


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(
        data, use_list=False, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _pack(value: Any) -> bytes:
    return msgpack.packb(value, unicode_errors="surrogatepass")
