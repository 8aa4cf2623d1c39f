"""Sets of seqs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator


class Ranges:
    """A set of seqs, as sorted ranges that do not touch."""

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._firsts, self._lasts, strict=True)

    def add(self, first: int, last: int) -> None:
        if first > last:
            return
        joined = slice(bisect_left(self._lasts, first - 1), bisect_right(self._firsts, last + 1))
        self._firsts[joined] = [min([first, *self._firsts[joined]])]
        self._lasts[joined] = [max([last, *self._lasts[joined]])]

    def start_of(self, seq: int) -> int | None:
        """Where the range that holds `seq` starts, if one does."""
        at = bisect_left(self._lasts, seq)
        return self._firsts[at] if at < len(self._firsts) and self._firsts[at] <= seq else None

    def gaps(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """What is left of `first` to `last` without these ranges."""
        for start, end in (*self, (last + 1, last + 1)):
            if first < min(start, last + 1):
                yield first, min(start - 1, last)
            first = max(first, end + 1)
