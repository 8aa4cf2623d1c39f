"""Waits for files to change, and gives each followed folder its turn to import them."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

import threadd
from threadd.apps.sync.folders import Folder
from threadd.apps.sync.status import Status
from threadd.apps.sync.syncer import Syncer
from threadd.common.home import Home

# How often it looks whether a followed path has come, gone or been replaced.
_CHECK_SECONDS = 2.0
# Notifications miss some changes, such as those that another machine makes on a shared disk.
_RESCAN_SECONDS = 300.0
_UNNOTIFIED_RESCAN_SECONDS = 30.0
# A tool writes several times in a row, and one reading takes it all.
_SETTLE_SECONDS = 0.1
_LONGEST_REST_SECONDS = 5.0
# Opening and closing are left out, or each import would notify itself.
_EVENTS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent),
    *(events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class Follower:
    def __init__(self, home: Home, folders: list[Folder]) -> None:
        self._woken = threading.Event()
        # With an address, a client never starts a daemon, so this one cannot undo `threadd stop`.
        clients = {
            namespace: threadd.connect(home.address(), namespace=namespace, token="")
            for namespace in {folder.namespace for folder in folders}
        }
        self._syncers = [Syncer(clients[each.namespace], each, home) for each in folders]
        self._watches = [_Watch(syncer, self._woken.set) for syncer in self._syncers]

    def report(self) -> list[Status]:
        return [syncer.status() for syncer in self._syncers]

    def run(self) -> NoReturn:
        while True:
            self._woken.clear()
            began = time.monotonic()
            for watch in self._watches:
                watch.check()
            has_more = [syncer.step() for syncer in self._syncers]
            if not any(has_more):
                # Resting as long as the work took keeps a busy file from taking a whole core.
                time.sleep(min(time.monotonic() - began, _LONGEST_REST_SECONDS))
                if self._woken.wait(_CHECK_SECONDS):
                    time.sleep(_SETTLE_SECONDS)


class _Watch(events.FileSystemEventHandler):
    """Passes one folder's notifications to its syncer. They arrive on the observer's thread."""

    def __init__(self, syncer: Syncer, wake: Callable[[], None]) -> None:
        self._syncer, self._wake, self._path = syncer, wake, syncer.folder.path
        self._observer: BaseObserver | None = None
        # What the path led to at the last check: a real path, and the inode of what is watched.
        self._target: tuple[str, int] | None = None
        self._rescan_due = 0.0

    def check(self) -> None:
        target = self._find()
        is_watching = self._observer and all(each.is_alive() for each in self._observer.emitters)
        is_due = time.monotonic() >= self._rescan_due
        if target != self._target or (target and not is_watching and (self._observer or is_due)):
            self._start(target)
        elif not is_due:
            return
        self._syncer.notice(self._path)
        pause = _RESCAN_SECONDS if self._observer else _UNNOTIFIED_RESCAN_SECONDS
        self._rescan_due = time.monotonic() + pause

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        real = self._target[0] if self._target else self._path
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            # SQLite writes to its write-ahead log first.
            path = path.removesuffix("-wal")
            if path == real or path.startswith(os.path.join(real, "")):
                self._syncer.notice(self._path + path[len(real) :])
                self._wake()

    def _find(self) -> tuple[str, int] | None:
        with suppress(OSError):
            real = os.path.realpath(self._path, strict=True)
            return real, os.stat(_watched(real)).st_ino
        return None

    def _start(self, target: tuple[str, int] | None) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
        self._observer, self._target, self._syncer.trouble = None, target, ""
        if target is None:
            return
        observer, folder = Observer(), _watched(target[0])
        try:
            observer.schedule(self, folder, recursive=folder == target[0], event_filter=_EVENTS)
            observer.start()
            self._observer = observer
        except OSError as error:
            observer.stop()
            self._syncer.trouble = (
                f"the system gives no notice of its changes ({error.strerror or error}), so it is"
                f" scanned every {_UNNOTIFIED_RESCAN_SECONDS:.0f} s"
            )


def _watched(path: str) -> str:
    """A file is watched through its folder, since it may be replaced, or have a log beside it."""
    return path if os.path.isdir(path) else os.path.dirname(path)
