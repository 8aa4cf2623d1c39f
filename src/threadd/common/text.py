"""Turns bytes into text, by the same rule everywhere."""

import json


def decode(data: bytes, errors: str = "strict") -> str:
    """Read UTF-8, or UTF-16 if a byte order mark says so. The mark is dropped."""
    # Given exactly three bytes, the library looks only for a mark. Given two or four, it would also
    # guess from NUL bytes, and so take some binary files for UTF-16.
    return data.decode(json.detect_encoding(data[:3].ljust(3)), errors)


def unless_binary(data: bytes) -> str | None:
    """The decoded text, or None if the data does not decode or holds a NUL character."""
    try:
        text = decode(data)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text
