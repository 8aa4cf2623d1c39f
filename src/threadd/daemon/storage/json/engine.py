"""The engine of the JSON store: LMDB in a hidden folder, whose writes wait for the files."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import T, Writer
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.lmdb.recording import RecordingWriter

# A write under one of these prefixes changes the file of the thread whose uid follows it.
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
        # The uids of the threads whose files are stale. `after_write` takes them out.
        self.written: set[bytes] = set()
        self.after_write: Callable[[], Awaitable[None]] | None = None

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        outcomes = await super().write_each(works)
        if self.after_write:
            await self.after_write()
        return outcomes

    def _note_commit(self, writer: RecordingWriter) -> None:
        super()._note_commit(writer)
        # A thread whose row was lost is removed without a write to that row.
        self.written.update(topic for topic, _ in writer.logged if topic)
        for key in (key for key in writer.written_keys() if key.startswith(_PREFIXES)):
            for prefix in _PREFIXES:
                if key.startswith(prefix):
                    self.written.add(keys.leading_id(key.removeprefix(prefix)))
