"""One rule turns bytes into text, and tells text from binary data."""

import codecs

import pytest

from threadd.common import text

SAVED_AS = {
    "utf-8": b"",
    "utf-8-sig": b"",
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}


@pytest.mark.parametrize("encoding", SAVED_AS)
@pytest.mark.parametrize("written", ["", "a", "é", "Grüße, 世界 🌊\r\n"])
def test_text_is_read_however_it_was_saved(written, encoding):
    data = SAVED_AS[encoding] + written.encode(encoding)
    assert text.decode(data) == written
    assert text.unless_binary(data) == written


@pytest.mark.parametrize("data", [b"\0\1", b"a\0", b"\0\1\2\3", b"a\0bc", b"\0\0\0a"])
def test_nul_bytes_are_not_taken_for_utf16(data):
    assert text.decode(data) == data.decode("ascii")
    assert text.unless_binary(data) is None


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n", b"caf\xe9", b"\xff\xfea", b"\xff\xfe\0\xd8"]
)
def test_other_bytes_are_no_text(data):
    with pytest.raises(UnicodeDecodeError):
        text.decode(data)
    assert text.unless_binary(data) is None


def test_bad_bytes_can_be_replaced():
    assert text.decode(b"caf\xe9", "replace") == "caf\ufffd"
