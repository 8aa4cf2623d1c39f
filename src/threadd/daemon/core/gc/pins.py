"""Pins keep the collector from freeing what a long read or a backup still needs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Pins:
    def __init__(self) -> None:
        # The pinned segment of each pin. A backup's pin has None, as it is on all blobs instead.
        self._held: dict[object, bytes | None] = {}
        # Tells the other daemons of a pin for as long as it is held. `Peers` sets this.
        self.share: Callable[[bytes | None], AbstractContextManager[None]] = lambda _: nullcontext()

    @property
    def segments(self) -> Collection[bytes | None]:
        """A live view of the pinned segments."""
        return self._held.values()

    @property
    def holds_blobs(self) -> bool:
        return None in self._held.values()

    def segment(self, tip: bytes) -> AbstractContextManager[None]:
        """Keep the history that ends in this segment readable, whatever happens to its thread."""
        return self._holding(tip)

    def blobs(self) -> AbstractContextManager[None]:
        """Keep every blob, even one that is deleted meanwhile, until a backup has copied it."""
        return self._holding(None)

    def add(self, pin: object, segment: bytes | None) -> None:
        self._held[pin] = segment

    def remove(self, pin: object) -> None:
        self._held.pop(pin, None)

    def revoke(self, segments: Collection[bytes]) -> None:
        """Drop the pins on these segments. Their reads fail once the turns are freed."""
        for pin in [pin for pin, segment in self._held.items() if segment in segments]:
            self.remove(pin)

    @contextmanager
    def _holding(self, segment: bytes | None) -> Iterator[None]:
        self.add(pin := object(), segment)
        try:
            with self.share(segment):
                yield
        finally:
            self.remove(pin)
