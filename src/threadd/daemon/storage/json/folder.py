"""The directory of files, and the ledger that says what was last written to each.

The ledger tells an edited file from a stale one, and a deleted thread's from a new one. It is not
synced: a line that a power loss takes costs a needless copy, and nothing else. All here blocks.
"""

import json
import logging
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from threadd.common.errors import InvalidInput
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.json import document
from threadd.formats.files.names import file_stem

log = logging.getLogger(__name__)

_DEFAULT_NAMESPACE = "default"


class Line(NamedTuple):
    # Relative to the directory.
    path: str
    # Stands for the thread as the file has it.
    signature: str = ""
    # Of the file, and of the one before, which a crash may have left in its place.
    digest: str = ""
    earlier_digest: str = ""


class Folder:
    def __init__(self, directory: Path, hidden: Path) -> None:
        self._directory, self._ledger = directory, hidden / "ledger"
        self._draft = hidden / "draft"
        self._kept = directory / "kept"
        self.lines: dict[bytes, Line] = {}
        disk.make_directory(self._ledger)
        self._draft.unlink(missing_ok=True)
        for path in self._ledger.iterdir():
            with suppress(ValueError, TypeError):
                self.lines[bytes.fromhex(path.name)] = Line(*json.loads(path.read_bytes()))

    def strangers(self) -> list[Path]:
        """The files that the ledger does not know."""
        known = {self._directory / line.path for line in self.lines.values()}
        found = [*self._directory.glob("[!.]*"), *self._directory.glob("namespaces/*/[!.]*")]
        return sorted(p for p in found if p.suffix.lower() == ".json" and p not in known)

    def namespace_of(self, path: Path, claimed: str) -> str:
        """The folder decides. What the file claims only spells out a name that was cut short."""
        if path.parent == self._directory:
            return _DEFAULT_NAMESPACE
        if file_stem(claimed).lower() == path.parent.name.lower():
            return claimed
        return unquote(path.parent.name)

    def adopt(self, uid: bytes, path: Path, signature: str = "", digest: str = "") -> None:
        self._note(uid, Line(str(path.relative_to(self._directory)), signature, digest))

    def is_current(self, uid: bytes) -> bool:
        """Whether the file is the one that was last written."""
        line = self.lines[uid]
        return self._digest(line) == line.digest

    def write(self, uid: bytes, namespace: str, id: str, signature: str, data: bytes) -> None:
        line = self.lines.get(uid) or Line(self._free_name(namespace, id))
        path, digest = self._directory / line.path, document.digest(data)
        found = self._keep_if_edited(line._replace(earlier_digest=line.earlier_digest or digest))
        self._note(uid, Line(line.path, signature, digest, found or ""))
        try:
            self._draft.write_bytes(data)
            disk.sync(self._draft)
            disk.make_directory(path.parent)
            crash_point("before_mirror")
            self._draft.replace(path)
            disk.sync(path.parent)
        except OSError:
            self.lines[uid] = self.lines[uid]._replace(signature="")
            self._draft.unlink(missing_ok=True)
            raise

    def remove(self, uid: bytes) -> None:
        line = self.lines[uid]
        path = self._directory / line.path
        if self._keep_if_edited(line) is not None:
            crash_point("before_mirror")
            path.unlink()
            disk.sync(path.parent)
        (self._ledger / uid.hex()).unlink(missing_ok=True)
        del self.lines[uid]

    def keep(self, path: Path) -> None:
        """Copy a file that is about to be replaced."""
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        copy = self._kept / path.relative_to(self._directory).with_suffix(f".{stamp}.json")
        disk.make_directory(copy.parent)
        shutil.copyfile(path, copy)
        disk.sync(copy)
        disk.sync(copy.parent)
        log.warning("%s was edited or damaged; it is kept as %s", path, copy)

    def findings(self) -> list[str]:
        """The files that someone should look at."""
        edited = [
            f"{self._directory / line.path} was edited or damaged; its thread's next write, or the"
            " next start, keeps a copy and replaces it"
            for line in self.lines.values()
            if self._digest(line) not in (None, line.digest, line.earlier_digest)
        ]
        return edited + [
            f"{copy} is a copy of a file that was edited or damaged; import or delete it"
            for copy in sorted(self._kept.rglob("*.json"))
        ]

    def _keep_if_edited(self, line: Line) -> str | None:
        found = self._digest(line)
        if found not in (None, line.digest, line.earlier_digest):
            self.keep(self._directory / line.path)
        return found

    def _digest(self, line: Line) -> str | None:
        """Of what the file says, not of how it was saved. None if it is missing."""
        try:
            data = (self._directory / line.path).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        if (digest := document.digest(data)) not in (line.digest, line.earlier_digest):
            with suppress(InvalidInput):
                return document.digest(document.as_written_here(document.parse(data)))
        return digest

    def _free_name(self, namespace: str, id: str) -> str:
        folder = "" if namespace == _DEFAULT_NAMESPACE else f"namespaces/{file_stem(namespace)}/"
        taken = {line.path.lower() for line in self.lines.values()}
        name, salt = f"{folder}{file_stem(id)}.json", ""
        while name.lower() in taken or os.path.lexists(self._directory / name):
            name, salt = f"{folder}{file_stem(id + salt, distinct=True)}.json", salt + "_"
        return name

    def _note(self, uid: bytes, line: Line) -> None:
        self._draft.write_text(json.dumps(line))
        self._draft.replace(self._ledger / uid.hex())
        self.lines[uid] = line
