"""Keeps the process running that follows the folders of `threadd sync`.

That process is a client like any other. The list of folders is a file in the home, and no call
reads or writes it, so only someone with access to the home can have the host's files read.
"""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from threadd.common import sync
from threadd.common.home import Home

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60


@asynccontextmanager
async def supervising(home: Home) -> AsyncIterator[None]:
    task = asyncio.create_task(_supervise(home))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _supervise(home: Home) -> None:
    pause = _POLL_SECONDS
    while True:
        if (version := _version(home)) is None:
            await asyncio.sleep(_POLL_SECONDS)
            continue
        began = time.monotonic()
        if (failure := await _run(home, version)) is None:
            continue
        if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
            pause = _POLL_SECONDS
        log.warning("the process that follows folders %s, and will be started again", failure)
        due = time.monotonic() + pause
        while time.monotonic() < due and _version(home) == version:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


async def _run(home: Home, version: tuple[int, int]) -> str | None:
    """Run the process until the list changes. If it ends before that, say how."""
    try:
        process = _spawn(home)
    except OSError as error:
        return f"could not start ({error.strerror})"
    with process:
        try:
            while (status := process.poll()) is None:
                if _version(home) != version:
                    return None
                await asyncio.sleep(_POLL_SECONDS)
            return f"ended with status {status}"
        finally:
            # An import may stop at any point, and the next one goes on from there.
            process.kill()
            while process.poll() is None:  # noqa: ASYNC110
                await asyncio.sleep(0.002)


def _spawn(home: Home) -> "subprocess.Popen[bytes]":
    """The process exits when its standard input closes, as it does if the daemon is killed."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "threadd.apps.sync", home.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )


def _version(home: Home) -> tuple[int, int] | None:
    with suppress(OSError):
        found = os.stat(home.path / sync.FOLDERS_FILE)
        return found.st_ino, found.st_mtime_ns
    return None
