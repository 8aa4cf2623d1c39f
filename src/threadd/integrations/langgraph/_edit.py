"""The changes of one commit."""

from typing import Any

from threadd import Change, v1
from threadd.integrations.langgraph._codec import Encoder
from threadd.integrations.langgraph._record_format import pack


class Edit:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.changes: list[v1.RecordChange] = []
        self.expected: dict[bytes, int] = {}
        self.append: v1.AppendRequest | None = None
        # An edit that deletes nodes is never merged with others, which may refer to those nodes.
        self.deletes_nodes = False

    def put(self, key: bytes, value: Any, *, if_absent: bool = False) -> None:
        self.changes.append(Change.put(key, pack(value), if_absent=if_absent))

    def merge(self, other: "Edit") -> None:
        self.changes += other.changes
        self.encoder.fresh.nodes |= other.encoder.fresh.nodes
        self.encoder.fresh.digests |= other.encoder.fresh.digests
