"""What sync has read of a folder's files, so that a restart reads only what is new.

It is kept in the store, and so stays true to the threads through a restore or a change of store.
A record of the namespace has only digests: of a file's path, its version, and its thread's id. A
bookmark says more, so it is a record of that thread, and is deleted with it.
"""

from collections.abc import Container, Iterable, Iterator, MutableMapping
from contextlib import suppress
from functools import cached_property

import threadd
from threadd import v1
from threadd._version import __version__
from threadd.apps.importer import Entry
from threadd.apps.importer.job import BATCH_TURNS
from threadd.apps.importer.tails import Bookmark
from threadd.common import sync
from threadd.common.errors import Error, InvalidInput, NotFound

_FILES = b"threadd.sync/"
_NAMESPACE = v1.Scope(namespace=True)
_DIGEST_BYTES = len(sync.digest(""))
_FINGERPRINT_CHARACTERS = 10


def prefix(folder: str) -> bytes:
    """What the keys of a folder's records start with."""
    return _FILES + sync.digest(folder)


class Bookmarks(MutableMapping[str, bytes]):
    """The importer's bookmarks during one run. Each is loaded when it is first asked for."""

    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._marks: dict[str, bytes | None] = {}
        # The files that were read from their bookmarks. The importer deletes one that it can't use.
        self.used: set[str] = set()

    def __getitem__(self, path: str) -> bytes:
        if path not in self._marks:
            self._marks[path] = self._progress.load(path)
            if Bookmark.loads(self._marks[path]):
                self.used.add(path)
        if (mark := self._marks[path]) is None:
            raise KeyError(path)
        return mark

    def __setitem__(self, path: str, mark: bytes) -> None:
        self._marks[path] = mark

    def __delitem__(self, path: str) -> None:
        self._marks[path] = None
        self.used.discard(path)

    def __iter__(self) -> Iterator[str]:
        return (path for path, mark in self._marks.items() if mark)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Progress:
    def __init__(self, db: "threadd.Client", folder: str) -> None:
        self._db, self._prefix = db, prefix(folder)
        # The bookmarks of files with a fault. They are not stored, so a restart reports it again.
        self._unsaved: dict[str, bytes] = {}

    @cached_property
    def _files(self) -> dict[bytes, bytes]:
        """By key, the digest of a file's version, and then its thread's fingerprint."""
        return {record.key: record.value for record in self._db.records.scan(self._prefix)}

    def is_current(self, entry: Entry) -> bool:
        return self._files.get(self._key(entry.path), b"").startswith(_version(entry))

    def bookmarks(self) -> Bookmarks:
        return Bookmarks(self)

    def load(self, path: str) -> bytes | None:
        if path in self._unsaved:
            return self._unsaved[path]
        if fingerprint := self._files.get(self._key(path), b"")[_DIGEST_BYTES:]:
            with suppress(InvalidInput, NotFound):
                thread = self._db.thread(fingerprint.decode(errors="replace"))
                record = thread.records.get(sync.BOOKMARKS + sync.digest(path))
                return record.value if record else None
        return None

    def save(self, entries: list[Entry], bookmarks: Bookmarks, failed: Container[str]) -> None:
        files, marks = v1.WriteRecordsRequest(scope=_NAMESPACE), []
        for entry in entries:
            key, data = self._key(entry.path), bookmarks.get(entry.path)
            self.forget(entry.path)
            if entry.path in failed:
                files.changes.add(delete=key)
                self._unsaved |= {entry.path: data} if data else {}
                continue
            value = _version(entry)
            if mark := Bookmark.loads(data):
                value += sync.digest(mark.thread_id).hex()[:_FINGERPRINT_CHARACTERS].encode()
                marks.append(v1.WriteRecordsRequest(scope={"thread_id": mark.thread_id}))
                marks[-1].changes.add(
                    put={"key": sync.BOOKMARKS + sync.digest(entry.path), "value": data}
                )
            files.changes.add(put={"key": key, "value": value})
            self._files[key] = value
        # A bookmark is refused if its thread has just been deleted, which is no failure.
        if isinstance(reply := self._db.batch([*marks, files])[-1], Error):
            raise reply

    def forget(self, path: str) -> None:
        """Have the file read whole the next time."""
        self._unsaved.pop(path, None)
        self._files.pop(self._key(path), None)

    def keep_only(self, paths: Iterable[str]) -> None:
        """Delete the records of the files that are gone."""
        gone = list(self._files.keys() - map(self._key, paths))
        # With a full disk this can wait, and must not stop the rest.
        with suppress(Error):
            for start in range(0, len(gone), BATCH_TURNS):
                self._db.records.delete(*gone[start : start + BATCH_TURNS])
            for key in gone:
                del self._files[key]

    def _key(self, path: str) -> bytes:
        return self._prefix + sync.digest(path)


def _version(entry: Entry) -> bytes:
    """A new release reads each file again, since its readers may have been corrected."""
    return sync.digest(f"{__version__} {entry.version}")
