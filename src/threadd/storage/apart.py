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
from typing import Concatenate, NoReturn, cast

from threadd.errors import Error
from threadd.storage.engine import P, Progress, T

_PROGRESS_SECONDS = 0.1


class Crashed(Error):
    """The process ended without an answer."""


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
                status = process.wait()
                how = signal.strsignal(-status) if status < 0 else f"status {status}"
                raise Crashed(f"the process that reads the store ended early ({how})") from None
        if message[0] == "error":
            raise message[1]
        return cast(T, message[1])

    talk = loop.run_in_executor(None, converse)
    try:
        return await asyncio.shield(talk)
    finally:
        process.kill()
        await asyncio.gather(talk, return_exceptions=True)


def _spawn(channel: Connection) -> "subprocess.Popen[bytes]":
    """With Popen, because multiprocessing may fork, which gRPC does not survive."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=channel.fileno(), stdout=subprocess.DEVNULL)


def serve() -> NoReturn:
    """The process's main."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the daemon's to handle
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
        error.add_note(traceback.format_exc())
        channel.send(("error", error))
    finally:
        os._exit(0)


def _end_with_the_daemon(channel: Connection) -> NoReturn:
    channel.poll(None)  # nothing more is sent, so this returns when the other end closes
    os._exit(1)
