"""The code that runs inside a worker process. `process.py` is the daemon's side.

Each request on the socket is a pickled function with its arguments. The first is the set-up, whose
result stays here as the state. Each later function gets that state as its first argument.
"""

import os
import pickle
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NoReturn

from threadd.common.errors import Error

Progress = Callable[[int, int], None]

LENGTH = struct.Struct(">Q")
_PROGRESS_SECONDS = 0.1


def framed(*message: object) -> bytes:
    return b"".join(pieces(*message))


def pieces(*message: object) -> list[bytes]:
    """As `framed`, but large bytes are not copied, which would hold the daemon's event loop."""
    written: list[bytes] = []
    # A later protocol would hand over a bytearray itself, which may change before it is sent.
    pickle.dump(message, SimpleNamespace(write=written.append), protocol=4)
    written[0] = LENGTH.pack(sum(map(len, written))) + written[0]
    return written


def serve() -> NoReturn:
    """Answer requests until one raises or the daemon ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The daemon handles Ctrl-C.
    threading.Thread(target=_exit_with_daemon, daemon=True).start()
    requests = _channel().makefile("rb")

    def answer(*state: object) -> object:
        [length] = LENGTH.unpack(requests.read(LENGTH.size))
        function, args, kwargs = pickle.loads(requests.read(length))
        return function(*state, *args, **kwargs)

    try:
        state = answer()
        _send("result", None)
        while True:
            _send("result", answer(state))
    except BaseException as error:  # A panic in a Rust extension is not an `Exception`.
        _send("failure", f"{type(error).__name__}: {error}")
    finally:
        os._exit(0)  # A normal exit would wait for background work, such as index merges.


def start_job() -> Progress:
    """The set-up for `process.run`. The state is a function that reports progress."""
    os.nice(5)  # The daemon's calls get the CPU before a long job does.
    due = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            _send("progress", (done, total))

    return progress


def run_job(
    progress: Progress, work: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[Any, Exception | None]:
    """Return the job's result or its exception, so that the daemon can raise the same one."""
    try:
        return work(progress, *args, **kwargs), None
    except Exception as error:
        if not isinstance(error, Error | OSError):
            traceback.print_tb(error.__traceback__)  # Pickling drops the traceback, so log it here.
        return None, error


@cache
def _channel() -> socket.socket:
    return socket.socket(fileno=int(sys.argv[-1]))


def _send(kind: str, value: object) -> None:
    _channel().sendall(framed(kind, value))


def _exit_with_daemon() -> NoReturn:
    os.read(0, 1)  # The daemon never writes to this pipe, so the read returns when the daemon ends.
    os._exit(1)
