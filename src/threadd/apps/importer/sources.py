"""Finds the files to import."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

STDIN = "-"

_CANDIDATE = re.compile(r"\.((nd)?json|jsonl|db|sqlite3?|zip)(\.gz|\.zstd?)?$", re.IGNORECASE)
_SKIPPED_FOLDERS = {".git", "node_modules", "__MACOSX"}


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
    return bool(_CANDIDATE.search(name)) and not os.path.basename(name).startswith("._")


def find(paths: Iterable[str], failed: Callable[[OSError], None]) -> list[Entry]:
    """The files at or under the paths, each once, in a fixed order."""
    entries: dict[str, Entry] = {}
    for root in paths:
        for path in _walk(root, failed) if root != STDIN and os.path.isdir(root) else [root]:
            try:
                entry = Entry(path, root) if path == STDIN else _entry(path, root)
            except OSError as error:
                failed(error)
            else:
                if entry:
                    entries.setdefault(os.path.normpath(path), entry)
    return list(entries.values())


def usual_places() -> dict[str, str]:
    """The paths at which known programs have a history here, and each one's program."""
    home = Path.home()
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    places = {
        claude / "projects": "Claude Code",
        codex / "sessions": "Codex",
        codex / "archived_sessions": "Codex",
        home / ".kodelet" / "storage.db": "kodelet",
    }
    return {str(path): program for path, program in places.items() if os.path.exists(path)}


def _walk(root: str, failed: Callable[[OSError], None]) -> Iterator[str]:
    for folder, folders, names in os.walk(root, onerror=failed):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        yield from (os.path.join(folder, name) for name in sorted(filter(is_candidate, names)))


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
