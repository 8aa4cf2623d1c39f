"""Keeping the files in step: after each write, and at the start, when new files are loaded."""

import asyncio
import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

from threadd.common import jsontext
from threadd.common.errors import Error, InvalidInput, quoted
from threadd.daemon.core import threads
from threadd.daemon.core.archive import dump
from threadd.daemon.core.store import Store
from threadd.daemon.mirror.loader import Loader
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.json import document
from threadd.daemon.storage.json.engine import JsonEngine
from threadd.daemon.storage.json.folder import Folder
from threadd.formats.files import ore, values

log = logging.getLogger(__name__)


class _Thread(NamedTuple):
    namespace: str
    id: str
    # Changes whenever its file would.
    signature: str


class Mirror:
    def __init__(self, store: Store, engine: JsonEngine) -> None:
        self._store, self._engine = store, engine
        self._folder = Folder(engine.directory, engine.hidden)
        self._turn = asyncio.Lock()
        self._unloaded: dict[Path, str] = {}
        self._unwritten: dict[bytes, str] = {}

    async def start(self) -> None:
        """Before anything else uses the store."""
        folder, stale = self._folder, self._engine.written
        stale.update(await self._store.read(_all_uids), folder.lines)
        for uid, line in folder.lines.items():
            if not folder.is_current(uid):
                folder.lines[uid] = line._replace(signature="")
        loader = Loader(self._store)
        for path in sorted(folder.strangers(), key=_age):
            try:
                await self._load(loader, path)
            except (Error, OSError) as error:
                self._unloaded[path] = f"{path} was not loaded, and is left as it is: {error}"
                log.warning("%s was not loaded; `threadd status` says why", path)
        await self._catch_up()
        self._engine.mirror = self.catch_up

    async def catch_up(self) -> None:
        # A caller that hangs up must not leave the files of other writers half done.
        await asyncio.shield(self._catch_up())

    async def warnings(self) -> list[str]:
        async with self._turn:
            found = await asyncio.to_thread(self._folder.findings)
        found += (warning for path, warning in self._unloaded.items() if path.exists())
        return [jsontext.well_formed(warning) for warning in (*found, *self._unwritten.values())]

    async def _catch_up(self) -> None:
        async with self._turn:
            uids = sorted(self._engine.written.union(self._unwritten))
            self._engine.written.clear()
            # Oldest first, so a deleted thread gives up its name before a namesake needs it.
            for uid in uids:
                try:
                    await self._mirror(uid)
                except (Error, OSError) as error:
                    warning = f"the file of the thread with uid {uid.hex()} is out of date: {error}"
                    if uid not in self._unwritten:
                        log.warning("%s", warning)
                    self._unwritten[uid] = warning
                else:
                    self._unwritten.pop(uid, None)

    async def _mirror(self, uid: bytes) -> None:
        folder, line = self._folder, self._folder.lines.get(uid)
        thread = await self._store.read(_thread, uid)
        if thread is None and line:
            await asyncio.to_thread(folder.remove, uid)
        if thread is None or (line and line.signature == thread.signature):
            return
        # If it changes or goes meanwhile, that write waits for the next round.
        if entries := await dump.standing_alone(self._store, uid):
            data = await asyncio.to_thread(document.render, thread.namespace, entries)
            await asyncio.to_thread(folder.write, uid, *thread, data)

    async def _load(self, loader: Loader, path: Path) -> None:
        record = document.parse(await asyncio.to_thread(path.read_bytes))
        if not ore.recognizes(record):
            raise InvalidInput("it is not in ore's format; `threadd import` reads others")
        folder, digest = self._folder, document.digest(document.as_written_here(record))
        namespace = folder.namespace_of(path, document.namespace_of(record))
        id = values.label(record, "id") or jsontext.well_formed(path.stem)
        if known := await self._store.read(threads.find, namespace, id):
            if known.uid in folder.lines:
                raise InvalidInput(f"thread {quoted(id)} has another file")
            folder.adopt(known.uid, path)
        elif entries := document.entries_of(record):
            # Without a signature, it is written again at once, with the thread's new uid.
            folder.adopt(await loader.from_entries(namespace, entries), path, digest=digest)
        else:
            uid = await loader.from_ore(namespace, id, document.visible(record))
            if document.EXTRA in record:
                # Without a digest, it is kept first: what the edit overruled is in no thread.
                folder.adopt(uid, path)
            elif thread := await self._store.read(_thread, uid):
                folder.adopt(uid, path, thread.signature, digest)


def _age(path: Path) -> str:
    """A source's uid is lower than its forks'."""
    try:
        header = document.parse(path.read_bytes())[document.EXTRA]["entries"][0]["thread"]
        return str(header["thread"]["uid"])
    except (Error, OSError, LookupError, TypeError):
        return ""


def _all_uids(txn: Reader) -> list[bytes]:
    return [uid for uid, _ in txn.scan(keys.THREAD)]


def _thread(txn: Reader, uid: bytes) -> _Thread | None:
    if (row := threads.by_uid(txn, uid)) is None:
        return None
    signature = hashlib.sha256(keys.number(row.info.version))
    # These two change without the version.
    for prefix in (keys.record(keys.thread_owner(uid)), keys.reference(keys.thread_owner(uid))):
        for key, value in txn.scan(prefix):
            signature.update(key + value)
    return _Thread(row.namespace, row.info.id, signature.hexdigest())
