"""Which part of a long list a page shows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import threadd
from threadd.common.errors import InvalidInput, quoted

T = TypeVar("T")


@dataclass
class Paging:
    skip: int
    size: int
    more: bool
    # The length of the list, which a search does not know.
    total: int | None = None

    @classmethod
    def of(cls, total: int, skip: int, size: int) -> Self:
        """The page after `skip` items, or the last page if the list has become shorter."""
        if skip >= total:
            skip = max(total - 1, 0) // size * size
        return cls(skip, size, skip + size < total, total)

    @property
    def label(self) -> str:
        """Such as `Page 2 of 7`. It is empty if there is only one page."""
        if not (self.skip or self.more):
            return ""
        number = math.ceil(self.skip / self.size) + 1
        if self.total is None:
            return f"Page {number:,}" if self.more else f"Page {number:,}, the last"
        later = (self.total - self.skip - 1) // self.size
        return f"Page {number:,} of {number + later:,}"

    @property
    def previous(self) -> str:
        """The `skip` in the previous page's address."""
        return str(max(self.skip - self.size, 0))

    @property
    def next(self) -> str:
        return str(self.skip + self.size)

    def cut(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.skip : self.skip + self.size]


_FINGERPRINT = re.compile(r"[0-9a-f]{10}")
# A search's limit has 32 bits, and must cover the skipped hits as well as the page.
_MOST_SKIPPED = 10**9


class HitPaging(Paging):
    """A page of the best hits that no earlier page has shown.

    Any write can change the ranks, and so a count of hits to skip would repeat or miss some.
    Instead, `skip` in the address lists the fingerprints of the earlier pages' threads.
    A count works too, for an address that was typed or kept.
    """

    def __init__(self, skip: str, hits: Sequence[threadd.Hit], size: int) -> None:
        passed = _FINGERPRINT.findall(skip) or [
            hit.thread.fingerprint for hit in hits[: self.count(skip)]
        ]
        known = set(passed)
        rest = [hit for hit in hits if hit.thread.fingerprint not in known]
        super().__init__(len(passed), size, more=len(rest) > size)
        self.hits, self._passed = rest[:size], passed

    @staticmethod
    def count(skip: str) -> int:
        """How many hits the earlier pages have shown."""
        if re.fullmatch(r"[0-9]{1,18}", skip) and not _FINGERPRINT.fullmatch(skip):
            return min(int(skip), _MOST_SKIPPED)
        if ".".join(fingerprints := _FINGERPRINT.findall(skip)) != skip:
            raise InvalidInput(f"skip is {quoted(skip)}; give a whole number")
        return len(fingerprints)

    @property
    def previous(self) -> str:
        return ".".join(self._passed[: -self.size])

    @property
    def next(self) -> str:
        return ".".join([*self._passed, *(hit.thread.fingerprint for hit in self.hits)])
