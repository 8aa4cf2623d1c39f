"""Imports the files of one followed folder that have changed."""

import os
import threading
import time
from dataclasses import asdict
from itertools import islice

import threadd
from threadd.apps.importer import Entry, Importer, Location, Notice, Report
from threadd.apps.importer.sources import find_at
from threadd.apps.sync.deletions import Deletions
from threadd.apps.sync.folders import Folder
from threadd.apps.sync.progress import Progress
from threadd.apps.sync.status import Status
from threadd.common.errors import Error, Unavailable
from threadd.common.home import Home
from threadd.formats.files.tools.common import UNFINISHED

# One step reads at most this much, so that a large first import holds up no other change for long.
_STEP_FILES = 100
_STEP_BYTES = 16 << 20
_RETRY_SECONDS = 5.0
_LISTED_FAILURES = 100


class Syncer:
    """`notice` and `status` may be called from any thread."""

    def __init__(self, db: "threadd.Client", folder: Folder, home: Home) -> None:
        self.folder = folder
        # What is wrong with the folder as a whole, if anything.
        self.trouble = ""
        self._db, self._home = db, os.path.join(home.path, "")
        self._location = Location(folder.path, folder.within)
        self._progress = Progress(db, folder.path)
        self._lock = threading.Lock()
        self._noticed = {folder.path}
        self._is_busy = False
        # By path: each known file's version, those that wait to be read, and those to try again.
        self._versions: dict[str, tuple[int, ...]] = {}
        self._pending: dict[str, Entry] = {}
        self._retries: dict[str, float] = {}
        self._failures: dict[str, list[Notice]] = {}
        self._notes: dict[str, None] = {}
        # By database, the sessions that were read as they now are.
        self._sessions: dict[str, set[str]] = {}

    def notice(self, path: str) -> None:
        """Have the next step look at a file, or at all those under a folder."""
        with self._lock:
            self._noticed.add(path)

    def status(self) -> Status:
        folder = self.folder
        with self._lock:
            is_importing = self._is_busy or self._noticed or self._pending
        failures = [Notice("skipped", folder.path, 0, self.trouble)] if self.trouble else []
        failures += [each for listed in list(self._failures.values()) for each in listed]
        status = Status(folder.path, folder.namespace, folder.program, "following")
        if not os.path.exists(folder.path):
            status.state = "missing"
        elif is_importing:
            status.state = "importing"
        status.files, status.pending = len(self._versions), len(self._pending)
        status.failed, status.notes = len(failures), list(self._notes)
        for failure in map(asdict, failures[:_LISTED_FAILURES]):
            status.failures.append({key: failure[key] for key in ("file", "line", "cause")})
        return status

    def step(self) -> bool:
        """Import some of what has changed. Returns whether more is waiting."""
        with self._lock:
            noticed, self._noticed = self._noticed, set()
            self._is_busy = bool(noticed or self._pending)
        for path in [path for path, due in self._retries.items() if due <= time.monotonic()]:
            del self._retries[path]
            self._versions.pop(path, None)
            noticed.add(path)
        for path in [self.folder.path] if self.folder.path in noticed else sorted(noticed):
            self._scan(path)
        if entries := self._next():
            self._import(entries)
        self._is_busy = False
        return bool(self._pending)

    def _scan(self, start: str) -> None:
        errors: list[OSError] = []
        found = {
            entry.path: entry
            for entry in find_at(self._location, start, errors.append)
            # The daemon's own files may lie in a followed folder.
            if not entry.path.startswith(self._home)
        }
        if start not in found:
            below = os.path.join(start, "")
            for path in [*self._versions, *self._failures] if self._may_hold(start) else [start]:
                if path not in found and (path == start or path.startswith(below)):
                    self._forget(path)
        for error in errors:
            if not isinstance(error, FileNotFoundError):
                self._fail(error.filename, error.strerror or str(error))
        if start == self.folder.path and not errors:
            self._progress.keep_only(found)
        # The newest go last, and so are read first.
        for entry in sorted(found.values(), key=lambda entry: entry.version[2]):
            if self._versions.get(entry.path) != entry.version:
                self._versions[entry.path] = entry.version
                self._pending.pop(entry.path, None)
                if entry.path in self._failures or not self._progress.is_current(entry):
                    self._pending[entry.path] = entry

    def _may_hold(self, path: str) -> bool:
        """Whether the path is, or until just now may have been, a folder with histories."""
        is_folder = path == self.folder.path or self._location.admits(path, is_folder=True)
        return is_folder and path not in self._versions and not os.path.isfile(path)

    def _forget(self, path: str) -> None:
        """The file is gone. Its threads stay."""
        for known in (self._versions, self._pending, self._retries, self._failures, self._sessions):
            known.pop(path, None)

    def _next(self) -> list[Entry]:
        entries, size = [], 0
        for entry in islice(reversed(self._pending.values()), _STEP_FILES):
            entries.append(entry)
            if (size := size + entry.size) > _STEP_BYTES:
                break
        return entries

    def _import(self, entries: list[Entry]) -> None:
        try:
            self._read(entries)
        except Exception as error:
            for entry in entries:
                self._sessions.pop(entry.path, None)
                if len(entries) > 1 and not isinstance(error, Unavailable):
                    self._import([entry])  # One file's fault must not stop the others.
                    continue
                self._fail(entry.path, str(error) if isinstance(error, Error) else repr(error))
                if isinstance(error, Error):
                    self._retries[entry.path] = time.monotonic() + _RETRY_SECONDS
        for entry in entries:
            self._pending.pop(entry.path, None)

    def _read(self, entries: list[Entry]) -> None:
        notices: list[Notice] = []
        deletions, bookmarks = Deletions(self._db), self._progress.bookmarks()
        importer = Importer(
            self._db,
            Report(notices.append),
            bookmarks=bookmarks,
            admit=deletions.admit,
            destination=deletions,
            sessions=self._sessions,
        )
        in_part = {entry.path for entry in entries if self._sessions.get(entry.path)}
        importer.run(entries)
        in_part |= bookmarks.used
        for entry in entries:
            # A fault in a file's earlier part is still there when only the rest was read.
            earlier = self._failures.get(entry.path, []) if entry.path in in_part else []
            faults = [n for n in notices if n.kind == "skipped" and _is_about(n, entry)]
            if listed := list(dict.fromkeys(earlier + faults)):
                self._failures[entry.path] = listed
            else:
                self._failures.pop(entry.path, None)
            if not self._sessions.get(entry.path):
                self._sessions.pop(entry.path, None)
        # A lease ends, or a file's mode is mended, with no change to the file's version.
        forbidden = [entry for entry in entries if not os.access(entry.path, os.R_OK)]
        for entry in importer.changed(entries) + forbidden:
            self._sessions.pop(entry.path, None)
            self._retries[entry.path] = time.monotonic() + _RETRY_SECONDS
        notes = [each.cause for each in notices if each.kind in ("unread", "unknown_role")]
        self._notes |= dict.fromkeys(note for note in notes if not note.endswith(f": {UNFINISHED}"))
        if deletions.met_archive:
            self._notes["threadd's own archives are left to `threadd import`"] = None
        self._progress.save(entries, bookmarks, failed=self._failures)

    def _fail(self, path: str, cause: str) -> None:
        self._progress.forget(path)
        self._failures[path] = [Notice("skipped", path, 0, cause)]


def _is_about(notice: Notice, entry: Entry) -> bool:
    """A file in a zip is named after the zip."""
    return notice.file == entry.path or notice.file.startswith(f"{entry.path}/")
