"""Reads the files that a tool keeps beside a history, such as an index of titles."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadd.formats.files import MAX_RECORD_BYTES


def nearby(path: str) -> Callable[[str], bytes | None]:
    """`Origin.nearby` for a file on disk."""
    folder = Path(path).absolute().parent.resolve()

    def read(relative: str) -> bytes | None:
        file = Path(os.path.normpath(folder / relative))
        # No link is followed, so that a folder from elsewhere cannot bring in a file from here.
        with suppress(OSError):
            if (
                file.is_file()
                and file.resolve() == file
                and file.stat().st_size <= MAX_RECORD_BYTES
            ):
                return file.read_bytes()
        return None

    return read
