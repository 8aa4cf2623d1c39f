"""What a client that starts a daemon, that daemon, and `serve --take-over` agree on."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from threadd.common.home import Home, try_lock

_VARIABLE = "THREADD_AUTOSTARTED"
# A lock on this file marks the daemon. Unlike a pid in a file, a lock cannot outlive its process.
_MARK = "autostart.lock"


def environment() -> dict[str, str]:
    """The environment of a daemon that a client starts. It must not report to the client's unit."""
    inherited = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    return inherited | {_VARIABLE: "1"}


def is_this_process() -> bool:
    return _VARIABLE in os.environ


@contextmanager
def marked(home: Home) -> Iterator[None]:
    """Mark the home's daemon as started by a client. Only its claim's holder may call this."""
    with (home.path / _MARK).open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def running_pid(home: Home) -> int | None:
    """The process that has claimed the home, if a client started it."""
    pid = home.running_pid()
    with (home.path / _MARK).open("ab") as file:
        is_marked = not try_lock(file, fcntl.LOCK_SH)
    # The claim may have changed hands meanwhile.
    return pid if is_marked and home.running_pid() == pid else None


def start_lock(home: Home) -> BinaryIO:
    """No client starts a daemon while someone else has locked this file."""
    return (home.path / "start.lock").open("ab")
