"""Running long work in a process of its own, where it holds neither the GIL nor the event loop."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Concatenate, NoReturn, ParamSpec, TypeVar, cast

from threadd.common.errors import Error, Reason, failure

P = ParamSpec("P")
T = TypeVar("T")
Progress = Callable[[int, int], None]

_PROGRESS_SECONDS = 0.1
# How a process ends when it maps a damaged file.
_FAULTS = (signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT)


async def run(
    progress: Progress,
    work: Callable[Concatenate[Progress, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Return or raise what `work` does. All of it is pickled. Cancelling ends the process."""
    ours, theirs = Pipe()
    with theirs:
        process = _spawn(theirs)
    loop = asyncio.get_running_loop()

    def converse() -> T:
        with ours, process:
            try:
                ours.send((work, args, kwargs))
                while (message := ours.recv())[0] == "progress":
                    loop.call_soon_threadsafe(progress, *message[1])
            except (OSError, EOFError):
                process.kill()
                raise _ended_early(process.wait()) from None
        if message[0] == "error":
            raise message[1]
        return cast(T, message[1])

    talk = loop.run_in_executor(None, converse)
    try:
        return await asyncio.shield(talk)
    finally:
        process.kill()
        await asyncio.gather(talk, return_exceptions=True)


def _ended_early(status: int) -> Error:
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    if -status in _FAULTS:
        return failure(Reason.DAMAGED, f"the store's file is damaged: reading it crashed ({how})")
    return Error(f"the process that reads the store ended early ({how}); try again")


def _spawn(channel: Connection) -> "subprocess.Popen[bytes]":
    """With Popen, because multiprocessing may fork, which gRPC does not survive."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=channel.fileno(), stdout=subprocess.DEVNULL)


def serve() -> NoReturn:
    """The process's main."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the daemon's to handle
    os.nice(5)  # calls come first
    channel = Connection(sys.stdin.fileno())
    work, args, kwargs = channel.recv()
    threading.Thread(target=_end_with_the_daemon, args=[channel], daemon=True).start()
    due = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            channel.send(("progress", (done, total)))

    try:
        channel.send(("result", work(progress, *args, **kwargs)))
    except Exception as error:
        if not isinstance(error, Error | OSError):
            traceback.print_tb(error.__traceback__)  # to the log, since pickling drops it
        channel.send(("error", error))
    finally:
        os._exit(0)


def _end_with_the_daemon(channel: Connection) -> NoReturn:
    channel.poll(None)  # nothing more is sent, so this returns when the other end closes
    os._exit(1)
