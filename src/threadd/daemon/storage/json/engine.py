"""The engine of the JSON store: LMDB in a hidden folder, whose writes wait for their mirror."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Concatenate

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import P, T, Writer
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.lmdb.transaction import LmdbWriter

# Each is followed by a thread's uid.
_PREFIXES = (
    keys.thread(b""),
    keys.record(keys.thread_owner(b"")),
    keys.reference(keys.thread_owner(b"")),
)


class JsonEngine(LmdbEngine):
    def __init__(self, directory: Path) -> None:
        self.directory, self.hidden = directory, directory / ".threadd"
        super().__init__(self.hidden)
        (self.hidden / ".gitignore").write_text("*\n")
        # The uids of the threads that were written. `mirror` takes them out.
        self.written: set[bytes] = set()
        self.mirror: Callable[[], Awaitable[None]] | None = None

    async def write(
        self, rule: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        result = await super().write(rule, *args, **kwargs)
        if self.mirror:
            await self.mirror()
        return result

    def _note_commit(self, writer: LmdbWriter) -> None:
        super()._note_commit(writer)
        for key in writer.written_keys():
            for prefix in _PREFIXES:
                if key.startswith(prefix):
                    self.written.add(key[len(prefix) :][: keys.ID_BYTES])
