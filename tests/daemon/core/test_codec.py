"""A frame whose header is damaged is DAMAGED, whatever size it then claims."""

import pytest

from threadd import v1
from threadd.daemon.core import codec, integrity
from threadd.daemon.storage.rows_pb2 import TurnRow


@pytest.mark.parametrize("length", [14, 5000])  # With 14, one bit makes the size 0.
def test_no_flipped_bit_of_a_header_changes_the_content(length):
    text = "x" * length
    content = v1.Turn(role=text).SerializeToString()
    for bit in range(14 * 8):
        frame = bytearray(codec.encode(content))
        frame[bit // 8] ^= 1 << bit % 8
        row = TurnRow(frame=bytes(frame), created_at=b"\x08\x01")
        assert integrity.unless_damaged(codec.decode, row) in (None, content)
        page = integrity.unless_damaged(codec.decode_page, 1, [row.SerializeToString()], 0)
        assert page is None or page.turns[0].role == text
