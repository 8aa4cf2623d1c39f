"""Admission control: a call past the daemon's capacity gets an error to retry, and no queue."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadd.common.errors import Reason, failure
from threadd.daemon import heap


class Admission:
    def __init__(self, max_calls: int, max_bytes: int) -> None:
        self._max_calls, self._max_bytes = max_calls, max_bytes
        self.calls = self.refused = self._bytes = 0

    @contextmanager
    def admit(self, request_bytes: int) -> Iterator[None]:
        if self.calls >= self._max_calls or self._bytes + request_bytes > self._max_bytes:
            self.refused += 1
            raise failure(
                Reason.OVERLOADED, "the daemon has too many calls in hand; try again in a moment"
            )
        self.calls += 1
        self._bytes += request_bytes
        try:
            yield
        finally:
            self.calls -= 1
            self._bytes -= request_bytes
            heap.keep(request_bytes)
