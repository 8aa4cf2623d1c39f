"""How following goes. The process answers on a socket in the home, and writes none of it down.

A failure names a file, and often a thread with it, which must not outlast that thread on disk.
"""

import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Literal, NoReturn
from urllib.parse import unquote_to_bytes

from threadd.apps.sync.folders import Folder, load
from threadd.common import sync
from threadd.common.errors import InvalidInput
from threadd.common.home import Home, socket_address

_SOCKET_NAME = "sync.sock"
_TIMEOUT_SECONDS = 5.0


@dataclass
class Status:
    path: str
    namespace: str
    program: str = ""
    # It is `missing` while the path does not exist, and `stopped` while no process follows it.
    state: Literal["importing", "following", "missing", "stopped"] = "stopped"
    files: int = 0
    # How many files wait to be read.
    pending: int = 0
    # The number of failures, and the first of them, each with `file`, `line` and `cause`.
    failed: int = 0
    failures: list[dict[str, str | int]] = field(default_factory=list)
    # What was imported otherwise than one would expect, each said once.
    notes: list[str] = field(default_factory=list)


def serve(home: Home, report: Callable[[], list[Status]]) -> None:
    """Answer from a thread, so that a long import does not delay it."""
    server = socket.socket(socket.AF_UNIX)
    (home.path / _SOCKET_NAME).unlink(missing_ok=True)
    server.bind(_address(home))
    server.listen()

    def answer() -> NoReturn:
        while True:
            with suppress(OSError), server.accept()[0] as caller:
                caller.settimeout(_TIMEOUT_SECONDS)
                caller.sendall(json.dumps([asdict(each) for each in report()]).encode())

    threading.Thread(target=answer, daemon=True).start()


def running(home: Home) -> list[Status]:
    """What the running process follows, which may lag behind the list for a second."""
    with suppress(OSError, ValueError, TypeError), socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(_TIMEOUT_SECONDS)
        caller.connect(_address(home))
        with caller.makefile("rb") as reply:
            return [Status(**each) for each in json.load(reply)]
    return []


def of(home: Home, folders: list[Folder]) -> list[Status]:
    known = {(each.path, each.namespace): each for each in running(home)} if folders else {}
    return [
        known.get((folder.path, folder.namespace))
        or Status(folder.path, folder.namespace, folder.program)
        for folder in folders
    ]


def of_all(home: Home) -> list[Status]:
    """A damaged list is shown as a failure, so that `threadd status` still answers."""
    try:
        return of(home, load(home))
    except InvalidInput as error:
        path = str(home.path / sync.FOLDERS_FILE)
        failure: dict[str, str | int] = {"file": path, "line": 0, "cause": str(error)}
        return [Status(path, "default", failed=1, failures=[failure])]


def _address(home: Home) -> str:
    target = socket_address(home.path / _SOCKET_NAME).removeprefix("unix:")
    return os.fsdecode(unquote_to_bytes(target))
