"""The directory of thread files, and a manifest of what was last written to each.

The manifest tells an edited file from a stale one, and a deleted thread's file from a new one. It
is not synced, because losing an entry only causes a needless copy in `kept/`. All methods block.
"""

import logging
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from threadd.common import atomic, jsontext
from threadd.common.errors import InvalidInput
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.json import document
from threadd.formats.files.names import file_stem

log = logging.getLogger(__name__)

_DEFAULT_NAMESPACE = "default"


class TrackedFile(NamedTuple):
    """One entry of the manifest."""

    # The path is relative to the store's directory.
    path: str
    # Identifies the version of the thread that the file holds.
    signature: str = ""
    # The digests of the file and of its previous version, which a crash may have left in place.
    digest: str = ""
    earlier_digest: str = ""


class Folder:
    def __init__(self, directory: Path, hidden: Path) -> None:
        self._directory = directory
        self._manifest = hidden / "ledger"  # This folder holds one entry for each thread's uid.
        self._draft = hidden / "draft"
        self._kept = directory / "kept"
        self.tracked: dict[bytes, TrackedFile] = {}
        disk.make_directory(self._manifest)
        self._draft.unlink(missing_ok=True)
        for path in self._manifest.iterdir():
            with suppress(ValueError, TypeError):
                fields = jsontext.loads_plain(path.read_bytes())
                self.tracked[bytes.fromhex(path.name)] = TrackedFile(*fields)

    def untracked_files(self) -> list[Path]:
        """The JSON files that the manifest does not list."""
        known = {self._directory / file.path for file in self.tracked.values()}
        found = [*self._directory.glob("[!.]*"), *self._directory.glob("namespaces/*/[!.]*")]
        return sorted(p for p in found if p.suffix.lower() == ".json" and p not in known)

    def namespace_of(self, path: Path, claimed: str) -> str:
        """The file's folder names the namespace. `claimed` only completes a shortened name."""
        if path.parent == self._directory:
            return _DEFAULT_NAMESPACE
        if file_stem(claimed).lower() == path.parent.name.lower():
            return claimed
        return unquote(path.parent.name)

    def track(self, uid: bytes, path: Path, signature: str = "", digest: str = "") -> None:
        self._record(uid, TrackedFile(str(path.relative_to(self._directory)), signature, digest))

    def is_current(self, uid: bytes) -> bool:
        """Whether the file is the one that was last written."""
        file = self.tracked[uid]
        return self._digest(file) == file.digest

    def write(self, uid: bytes, namespace: str, id: str, signature: str, data: bytes) -> None:
        file = self.tracked.get(uid) or TrackedFile(self._free_name(namespace, id))
        path, digest = self._directory / file.path, document.digest(data)
        found = self._keep_if_edited(file._replace(earlier_digest=file.earlier_digest or digest))
        self._record(uid, TrackedFile(file.path, signature, digest, found or ""))
        try:
            with atomic.AtomicFile(path, self._draft) as new:
                new.file.write(data)
                disk.make_directory(path.parent)
                new.commit(before_rename=lambda: crash_point("before_mirror"))
        except OSError:
            self.tracked[uid] = self.tracked[uid]._replace(signature="")
            raise

    def remove(self, uid: bytes) -> None:
        file = self.tracked[uid]
        path = self._directory / file.path
        if self._keep_if_edited(file) is not None:
            crash_point("before_mirror")
            path.unlink()
            atomic.sync(path.parent)
        self.forget(uid)

    def forget(self, uid: bytes) -> None:
        """Stop tracking the thread's file, and leave it where it is."""
        (self._manifest / uid.hex()).unlink(missing_ok=True)
        del self.tracked[uid]

    def keep(self, path: Path) -> None:
        """Copy a file into `kept/` before it is replaced."""
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        copy = self._kept / path.relative_to(self._directory).with_suffix(f".{stamp}.json")
        disk.make_directory(copy.parent)
        shutil.copyfile(path, copy)
        atomic.sync(copy)
        atomic.sync(copy.parent)
        log.warning("%s was edited or damaged; it is kept as %s", path, copy)

    def warnings(self) -> list[str]:
        """A warning for each file that was edited or damaged, and for each copy in `kept/`."""
        edited = [
            f"{self._directory / file.path} was edited or damaged; its thread's next write, or the"
            " next start, keeps a copy and replaces it"
            for file in self.tracked.values()
            if self._digest(file) not in (None, file.digest, file.earlier_digest)
        ]
        return edited + [
            f"{copy} is a copy of a file that was edited or damaged; import or delete it"
            for copy in sorted(self._kept.rglob("*.json"))
        ]

    def _keep_if_edited(self, file: TrackedFile) -> str | None:
        found = self._digest(file)
        if found not in (None, file.digest, file.earlier_digest):
            self.keep(self._directory / file.path)
        return found

    def _digest(self, file: TrackedFile) -> str | None:
        """The digest of the file's content, ignoring its formatting. None if it is missing."""
        try:
            data = (self._directory / file.path).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        if (digest := document.digest(data)) not in (file.digest, file.earlier_digest):
            with suppress(InvalidInput):
                return document.digest(document.normalized(document.parse(data)))
        return digest

    def _free_name(self, namespace: str, id: str) -> str:
        folder = "" if namespace == _DEFAULT_NAMESPACE else f"namespaces/{file_stem(namespace)}/"
        taken = {file.path.lower() for file in self.tracked.values()}
        name, salt = f"{folder}{file_stem(id)}.json", ""
        while name.lower() in taken or os.path.lexists(self._directory / name):
            name, salt = f"{folder}{file_stem(id + salt, distinct=True)}.json", salt + "_"
        return name

    def _record(self, uid: bytes, file: TrackedFile) -> None:
        data = jsontext.dumps_plain(file, ensure_ascii=True, separators=None).encode()
        atomic.write(self._manifest / uid.hex(), data, self._draft, durable=False)
        self.tracked[uid] = file
