"""Embeddings of a store's items."""

import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, cast

from langgraph.store.base import IndexConfig, PutOp, ensure_embeddings, get_text_at_path

from threadd import InvalidInput

_FLOAT_BYTES = 4


class Index:
    def __init__(self, config: IndexConfig) -> None:
        options = cast("dict[str, Any]", config)
        if options.get("distance_type", "cosine") != "cosine":
            raise InvalidInput("the index's distance_type can only be cosine")
        self.embeddings = ensure_embeddings(config.get("embed"))
        self._dims = config.get("dims")
        # SqliteStore calls this option `text_fields`.
        fields = config.get("fields") or options.get("text_fields") or ["$"]
        self._fields = [fields] if isinstance(fields, str) else list(fields)

    def texts(self, op: PutOp, value: Any) -> list[str]:
        fields = self._fields if op.index is None else op.index or []
        return [text for field in fields for text in get_text_at_path(value, field)]

    def pack(self, vectors: Sequence[Sequence[float]]) -> bytes:
        """Pack the count, then each vector normalized, so that a dot product is a cosine."""
        numbers = [number for vector in vectors for number in self.unit(vector)]
        return struct.pack(f"<I{len(numbers)}f", len(vectors), *numbers)

    def unit(self, vector: Sequence[float]) -> list[float]:
        if self._dims and len(vector) != self._dims:
            raise InvalidInput(f"the embedder gave {len(vector)} numbers, but dims is {self._dims}")
        length = math.hypot(*vector) or 1
        return [number / length for number in vector]


def score(query: list[float], packed: bytes) -> float:
    """The cosine of the item's nearest vector."""
    count, *numbers = struct.unpack(f"<I{len(packed) // _FLOAT_BYTES - 1}f", packed)
    if (dims := len(numbers) // count) != len(query):
        raise InvalidInput(
            f"an item was embedded in {dims} numbers and the query in {len(query)};"
            " put the items again with this embedder"
        )
    starts = range(0, len(numbers), dims)
    return float(max(sum(map(operator.mul, query, numbers[i : i + dims])) for i in starts))
