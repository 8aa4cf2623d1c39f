"""Finds the files to import."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

STDIN = "-"

_CANDIDATE = re.compile(r"\.((nd)?json|jsonl|db|sqlite3?|zip)(\.gz|\.zstd?)?$", re.IGNORECASE)
# OpenClaw renames the transcript of a session that was reset. Its other files repeat a transcript.
_RESET = re.compile(r"\.jsonl\.reset\.[^/]+$")
_REPEAT = re.compile(r"\.(trajectory|checkpoint\.[0-9a-f-]{36})\.jsonl$")
_SKIPPED_FOLDERS = {".git", "node_modules", "__MACOSX"}


@dataclass(frozen=True)
class Location:
    """A file or a folder."""

    path: str
    # In a folder that a tool also uses for other things, globs for the paths that hold histories.
    within: tuple[str, ...] = ()

    def admits(self, path: str, is_folder: bool) -> bool:
        """Whether a path below this folder may be, or lead to, a file to import."""
        names = path[len(self.path) :].strip(os.sep).split(os.sep)
        if not _SKIPPED_FOLDERS.isdisjoint(names) or not (is_folder or is_candidate(path)):
            return False
        globs = (glob.split("/") for glob in self.within)
        return not self.within or any(
            all(map(fnmatchcase, names, glob)) and (is_folder or len(names) >= len(glob))
            for glob in globs
        )


@dataclass(frozen=True)
class Entry:
    """A file, or standard input."""

    path: str
    # The argument that led here: the path itself, or a folder above it.
    root: str
    size: int = 0
    # The file's inode, size and modification time, compared to detect a change.
    version: tuple[int, ...] = ()


def is_candidate(name: str) -> bool:
    """Whether a file in a folder or an archive is worth opening. Its content decides the rest."""
    name = os.path.basename(name)
    is_left_out = name.startswith("._") or _REPEAT.search(name)
    return bool(_CANDIDATE.search(name) or _RESET.search(name)) and not is_left_out


def find(places: Iterable[str | Location], failed: Callable[[OSError], None]) -> list[Entry]:
    """The files at or under the places, each once, in a fixed order."""
    entries: dict[str, Entry] = {}
    for given in places:
        place = given if isinstance(given, Location) else Location(given)
        for entry in find_at(place, place.path, failed):
            entries.setdefault(os.path.normpath(entry.path), entry)
    return list(entries.values())


def find_at(place: Location, start: str, failed: Callable[[OSError], None]) -> Iterator[Entry]:
    """The place's files at or under one of its paths."""
    is_folder = start != STDIN and os.path.isdir(start)
    if start != place.path and not place.admits(start, is_folder):
        return
    for path in _walk(place, start, failed) if is_folder else [start]:
        try:
            entry = Entry(path, path) if path == STDIN else _entry(path, place.path)
        except OSError as error:
            failed(error)
        else:
            if entry:
                yield entry


def _walk(place: Location, start: str, failed: Callable[[OSError], None]) -> Iterator[str]:
    for folder, folders, names in os.walk(start, onerror=failed):
        folders[:] = sorted(n for n in folders if place.admits(os.path.join(folder, n), True))
        paths = (os.path.join(folder, name) for name in sorted(names))
        yield from (path for path in paths if place.admits(path, False))


def _entry(path: str, root: str) -> Entry | None:
    found = os.stat(path)
    if path != root and not stat.S_ISREG(found.st_mode):
        return None
    version: tuple[int, ...] = (found.st_ino, found.st_size, found.st_mtime_ns)
    # SQLite writes to its write-ahead log first, so a change may show only there.
    if os.path.exists(log := f"{path}-wal"):
        found_log = os.stat(log)
        version += (found_log.st_size, found_log.st_mtime_ns) if found_log.st_size else ()
    return Entry(path, root, found.st_size, version)
