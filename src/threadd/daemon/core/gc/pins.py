"""Pins keep the collector from freeing what a long read, an upload or a backup still needs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Pins:
    def __init__(self) -> None:
        # What each pin is on: a segment, a blob's SHA-256, or for a backup None, meaning all blobs.
        self._held: dict[object, bytes | None] = {}
        # Another daemon repeats its pins, which must not bring back one that was revoked.
        self._revoked: set[object] = set()
        # Tells the other daemons of a pin for as long as it is held. `Peers` sets this.
        self.share: Callable[[bytes | None], AbstractContextManager[None]] = lambda _: nullcontext()

    @property
    def pinned(self) -> Collection[bytes | None]:
        """A live view of the pinned segments and blobs."""
        return self._held.values()

    @property
    def holds_blobs(self) -> bool:
        return None in self._held.values()

    def segment(self, tip: bytes) -> AbstractContextManager[None]:
        """Keep the history that ends in this segment readable, whatever happens to its thread."""
        return self._holding(tip)

    def blob(self, sha256: bytes) -> AbstractContextManager[None]:
        """Keep a blob that is being uploaded, and has no reference yet."""
        return self._holding(sha256)

    def blobs(self) -> AbstractContextManager[None]:
        """Keep every blob, even one that is deleted meanwhile, until a backup has copied it."""
        return self._holding(None)

    def add(self, pin: object, subject: bytes | None) -> None:
        if pin not in self._revoked:
            self._held[pin] = subject

    def remove(self, pin: object) -> None:
        self._held.pop(pin, None)
        self._revoked.discard(pin)

    def revoke(self, subjects: Collection[bytes]) -> None:
        """Drop the pins on these segments and blobs. Their calls fail once those are freed."""
        for pin in [pin for pin, subject in self._held.items() if subject in subjects]:
            del self._held[pin]
            self._revoked.add(pin)

    @contextmanager
    def _holding(self, subject: bytes | None) -> Iterator[None]:
        self.add(pin := object(), subject)
        try:
            with self.share(subject):
                yield
        finally:
            self.remove(pin)
