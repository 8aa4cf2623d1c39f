"""The reserve: a file that holds disk space back, so that a full disk can be freed.

LMDB copies each page that it changes, so even a deletion needs room.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadd.common.limits import KIB, MIB
from threadd.daemon.storage.lmdb.environment import DATA_FILE

RESERVE_FILE = "reserve"
_LEAST_BYTES = 2 * MIB
_BLOCK_BYTES = 256 * KIB


class Reserve:
    def __init__(self, directory: Path) -> None:
        self._path, self._data_file = directory / RESERVE_FILE, directory / DATA_FILE
        # Whether less than half of it is held. The store must not grow then.
        self.is_spent = False
        self._is_lent = False

    def fill(self) -> None:
        """Hold as much as the store's size calls for, or as the disk has."""
        if self._is_lent:
            return
        wanted = _LEAST_BYTES + self._data_file.stat().st_size // 64
        if (held := self._held()) < wanted or held > 2 * wanted:
            with suppress(OSError), self._path.open("ab", buffering=0) as file:
                held = file.truncate(min(held, wanted))
                # Zeros would take no room on a file system that compresses.
                block = os.urandom(_BLOCK_BYTES)
                while held < wanted:
                    held += file.write(block)
        self.is_spent = held < wanted // 2

    def release(self) -> bool:
        """Give the space to the next writes, and return whether there was any."""
        held, self.is_spent = self._held(), True
        self._path.unlink(missing_ok=True)
        return held > 0

    @contextmanager
    def lent(self) -> Iterator[None]:
        self.release()
        self._is_lent = True
        try:
            yield
        finally:
            self._is_lent = False
            self.fill()

    def _held(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
