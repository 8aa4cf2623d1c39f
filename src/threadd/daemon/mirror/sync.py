"""Rewrites a thread's JSON file after each write to it, and loads new files at start-up."""

import asyncio
import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import Error, InvalidInput, quoted
from threadd.daemon.core import integrity, paging, threads
from threadd.daemon.core.archive import dump
from threadd.daemon.core.store import Store
from threadd.daemon.mirror.loader import Loader
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.json import document
from threadd.daemon.storage.json.engine import JsonEngine
from threadd.daemon.storage.json.folder import Folder, TrackedFile
from threadd.daemon.storage.rows_pb2 import Change
from threadd.formats.files import ore, values

log = logging.getLogger(__name__)


class _Thread(NamedTuple):
    namespace: str
    id: str
    # A digest that changes whenever the content of the thread's file would.
    signature: str
    version: int


class Mirror:
    def __init__(self, store: Store, engine: JsonEngine) -> None:
        self._store, self._engine = store, engine
        self._folder = Folder(engine.directory, engine.hidden)
        self._lock = asyncio.Lock()
        self._load_failures: dict[Path, str] = {}
        self._write_failures: dict[bytes, str] = {}

    async def start(self) -> None:
        """Load new files and update stale ones. Call this before anything else uses the store."""
        folder, stale = self._folder, self._engine.written
        stored = set(await self._store.read(_all_uids))
        # A thread that has an id but no row is damaged. Its file stays until it is removed.
        damaged = await self._store.read(_named_uids) - stored
        for uid, file in list(folder.tracked.items()):
            if uid in damaged:
                continue
            if uid not in stored and not await self._store.read(_was_deleted, uid):
                folder.forget(uid)  # The database has lost the thread, so its file is loaded anew.
            elif not folder.is_current(uid):
                folder.tracked[uid] = file._replace(signature="")
            elif await self._is_ahead(uid, file):
                # With no digest, the file is copied to `kept/` before it is rewritten.
                folder.tracked[uid] = TrackedFile(file.path)
        stale.update(stored, folder.tracked.keys() - damaged)
        loader = Loader(self._store)
        # Sorting by the recorded uid loads a thread before its forks.
        for path in sorted(folder.untracked_files(), key=lambda path: _recorded_thread(path).uid):
            try:
                await self._load(loader, path)
            except (Error, OSError) as error:
                self._load_failures[path] = f"{path} was not loaded, and is left as it is: {error}"
                log.warning("%s was not loaded; `threadd status` says why", path)
        await loader.add_branches()
        await self._catch_up()
        self._engine.after_write = self.catch_up

    async def catch_up(self) -> None:
        # A caller that hangs up must not leave the files of other writers half done.
        await asyncio.shield(self._catch_up())

    async def warnings(self) -> list[str]:
        async with self._lock:
            found = await asyncio.to_thread(self._folder.warnings)
        found += (warning for path, warning in self._load_failures.items() if path.exists())
        return [
            jsontext.well_formed(warning) for warning in (*found, *self._write_failures.values())
        ]

    async def _is_ahead(self, uid: bytes, file: TrackedFile) -> bool:
        """Whether the file has a later version of its thread, as when the database is old."""
        try:
            thread = await self._store.read(_thread, uid)
        except Error:  # `_catch_up` reports a damaged thread, and leaves its file alone.
            return False
        if thread is None or thread.signature == file.signature:
            return False
        recorded = _recorded_thread(self._engine.directory / file.path)
        return recorded.uid == uid.hex() and recorded.version > thread.version

    async def _catch_up(self) -> None:
        async with self._lock:
            uids = sorted(self._engine.written.union(self._write_failures))
            self._engine.written.clear()
            # Oldest first, so a deleted thread frees its file name for a new one with the same id.
            for uid in uids:
                try:
                    await self._update_file(uid)
                except (Error, OSError, MemoryError) as error:
                    cause = "the daemon is out of memory" if type(error) is MemoryError else error
                    warning = f"the file of the thread with uid {uid.hex()} is out of date: {cause}"
                    if uid not in self._write_failures:
                        log.warning("%s", warning)
                    self._write_failures[uid] = warning
                else:
                    self._write_failures.pop(uid, None)

    async def _update_file(self, uid: bytes) -> None:
        folder, file = self._folder, self._folder.tracked.get(uid)
        thread = await self._store.read(_thread, uid)
        if thread is None and file:
            await asyncio.to_thread(folder.remove, uid)
        if thread is None or (file and file.signature == thread.signature):
            return
        # If the thread changes meanwhile, that write triggers another round and waits for it.
        if entries := await dump.whole_thread(self._store, uid):
            data = await asyncio.to_thread(document.render, thread.namespace, entries)
            await asyncio.to_thread(
                folder.write, uid, thread.namespace, thread.id, thread.signature, data
            )

    async def _load(self, loader: Loader, path: Path) -> None:
        record = document.parse(await asyncio.to_thread(path.read_bytes))
        if not ore.recognizes(record):
            raise InvalidInput("it is not in ore's format; `threadd import` reads others")
        folder, digest = self._folder, document.digest(document.normalized(record))
        namespace = folder.namespace_of(path, document.namespace_of(record))
        id = values.label(record, "id") or jsontext.well_formed(path.stem)
        if known := await self._store.read(threads.find, namespace, id):
            if known.uid in folder.tracked:
                raise InvalidInput(f"thread {quoted(id)} has another file")
            folder.track(known.uid, path)
        elif entries := document.entries_of(record):
            # With no signature, the file is rewritten at once, with the thread's new uid.
            folder.track(await loader.from_entries(namespace, entries), path, digest=digest)
        else:
            uid = await loader.from_ore(namespace, id, document.ore_part(record))
            if document.EXTRA in record:
                # The file was edited, so its entries were ignored. With no digest, it is copied
                # to `kept/` before it is rewritten, so that they are not lost.
                folder.track(uid, path)
            elif thread := await self._store.read(_thread, uid):
                folder.track(uid, path, thread.signature, digest)


def _recorded_thread(path: Path) -> v1.Thread:
    """The uid and version that the file records, if it does."""
    try:
        header = document.parse(path.read_bytes())[document.EXTRA]["entries"][0]["thread"]["thread"]
        return v1.Thread(uid=header["uid"], version=int(header.get("version", 0)))
    except (Error, OSError, LookupError, TypeError, ValueError):
        return v1.Thread()


def _was_deleted(txn: Reader, uid: bytes) -> bool:
    position = txn.log_floor()
    while entries := txn.read_log(position, paging.PAGE_ITEMS, uid):
        changes = (integrity.unless_damaged(integrity.parse, Change, e.payload) for e in entries)
        if any(change and change.event.HasField("deleted") for change in changes):
            return True
        position = entries[-1].position
    return False


def _all_uids(txn: Reader) -> list[bytes]:
    return [uid for uid, _ in txn.scan(keys.THREAD)]


def _named_uids(txn: Reader) -> set[bytes]:
    return {uid for _, uid in txn.scan(keys.THREAD_ID)}


def _thread(txn: Reader, uid: bytes) -> _Thread | None:
    if (row := threads.by_uid(txn, uid)) is None:
        return None
    signature = hashlib.sha256(keys.number(row.info.version))
    # The inbox, annotations, records and references change without raising the thread's version.
    if row.enqueued or row.edits or row.info.unanswered:
        counts = row.enqueued, row.info.inbox_count, row.info.unanswered, row.edits
        signature.update(b"".join(map(keys.number, counts)))
    for prefix in (keys.record(keys.thread_owner(uid)), keys.reference(keys.thread_owner(uid))):
        for key, value in txn.scan(prefix):
            signature.update(key + value)
    return _Thread(row.namespace, row.info.id, signature.hexdigest(), row.info.version)
