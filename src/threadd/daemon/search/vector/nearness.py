"""The arithmetic of vectors, and their index in memory. This runs in the vector worker.

A vector is stored with one signed byte for each number.
"""

import heapq
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np

from threadd.daemon.search.recall.scoring import Near
from threadd.daemon.search.vector.model import Vector

_MOST_NEAR = 512
_LEAST_DEVIATION = 1e-3

# A piece's cosine with the question, then its owner, seq, place and start.
Compared = tuple[float, bytes, int, int, int]


class Signs:
    """Finds a namespace's nearest vectors roughly, by the signs of their numbers.

    That takes one bit a number, so a million vectors fit in memory and are quickly compared.
    """

    def __init__(self, dimensions: int) -> None:
        faiss.omp_set_num_threads(1)
        self._index: Any = faiss.IndexBinaryIDMap(faiss.IndexBinaryFlat(-(-dimensions // 8) * 8))

    def add(self, rows: Sequence[tuple[int, bytes]]) -> None:
        ids, vectors = zip(*rows, strict=True)
        self._index.add_with_ids(_signs(vectors), np.array(ids, np.int64))

    def remove(self, ids: Sequence[int]) -> None:
        self._index.remove_ids(np.array(ids, np.int64))

    def nearest(self, vector: bytes) -> list[int]:
        _, [ids] = self._index.search(_signs([vector]), _MOST_NEAR)
        return [id for id in ids.tolist() if id >= 0]


def quantized(vector: Vector) -> bytes:
    """A cosine ignores the scale, so each vector uses the whole range of a byte."""
    numbers = np.nan_to_num(np.asarray(vector, np.float64))
    return bytes(np.rint(numbers / (np.abs(numbers).max() or 1) * 127).astype(np.int8))


def cosines(vector: bytes, others: Sequence[bytes]) -> list[float]:
    rows = _matrix([vector, *others]).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)  # Zeros have the cosine 0.
    found: list[float] = (np.einsum("ij,j->i", rows, rows[0]) / lengths / lengths[0]).tolist()
    return found[1:]


def standing_out(compared: list[Compared], usual: list[float]) -> list[Near]:
    """Models differ in their range of cosines, so nearness is counted in standard deviations."""
    mean, deviation = float(np.mean(usual)), max(float(np.std(usual)), _LEAST_DEVIATION)
    best: dict[tuple[bytes, int], Near] = {}
    for cosine, owner, seq, place, start in heapq.nlargest(_MOST_NEAR, compared):
        if cosine > mean + _LEAST_DEVIATION:
            near = Near(owner, seq, place, start, (cosine - mean) / deviation)
            best.setdefault((owner, seq), near)
    return list(best.values())


def _matrix(vectors: Sequence[bytes]) -> Any:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1)


def _signs(vectors: Sequence[bytes]) -> Any:
    return np.packbits(_matrix(vectors) > 0, axis=1)
