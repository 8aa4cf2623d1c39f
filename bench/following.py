"""What it costs the daemon to follow a folder of many files."""

import json
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.lab import FULL, Lab, command, run, settle
from bench.report import Result
from bench.timing import timed
from threadd.apps.sync import folders, status
from threadd.common.home import Home
from threadd.testing import Daemon

_FILES_IN_A_FOLDER = 25
_LINES_IN_A_FILE = 4
_LONG_FILE_LINES = 10_000
_APPENDS = 10


def following(lab: Lab) -> Iterator[Result]:
    # The full run outlasts the five minutes between two scans of the whole folder.
    files, seconds = (5000, 310) if lab.sizes is FULL else (500, 10)
    root = lab.folder()
    paths = [root / str(n // _FILES_IN_A_FOLDER) / f"{uuid.uuid4()}.jsonl" for n in range(files)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        _write(path, _LONG_FILE_LINES if path is paths[0] else _LINES_IN_A_FILE)
    with Daemon(lab.folder()) as daemon:
        run(["env", f"THREADD_HOME={daemon.home}", *command(daemon, "sync", "add", root)])
        _wait_until_followed(daemon, files)
        settle(daemon)
        before = _cpu_seconds(daemon)
        time.sleep(seconds)
        share = (_cpu_seconds(daemon) - before) / seconds
        yield Result(
            f"Idle for {seconds} s, following {files:,} files",
            f"{share:.2%} of a core, for the daemon and its children",
            "",
            "",
            "under 1%",
            share < 0.01,
        )
        long, short = (_delay(daemon, path) for path in paths[:2])
        yield Result(
            f"A line added to a followed file of {_LONG_FILE_LINES:,}, until it is stored",
            f"{long * 1000:.0f} ms",
            f"to a file of {_LINES_IN_A_FILE}: {short * 1000:.0f} ms",
            f"{long / short:.2f}× the time",
            "at most 2×",
            long / short <= 2,
        )
        daemon.restart()
        restart = timed(lambda: _wait_until_followed(daemon, files))
        yield Result(
            f"Catching up with {files:,} files after a restart",
            f"{restart:.1f} s",
            "",
            "",
            "",
            None,
        )


def _write(path: Path, lines: int) -> None:
    """Add to a transcript of Claude Code."""
    with path.open("a") as file:
        for _ in range(lines):
            message = {"role": "user", "content": f"Look at {uuid.uuid4()}. " * 10}
            record = {"type": "user", "sessionId": path.stem, "uuid": str(uuid.uuid4())}
            print(json.dumps(record | {"timestamp": time.time(), "message": message}), file=file)


def _wait_until_followed(daemon: Daemon, files: int) -> None:
    home = Home(daemon.home)
    while (found := status.of(home, folders.load(home))[0]).state != "following":
        time.sleep(0.05)
    if found.failed or found.files != files:
        raise RuntimeError(f"sync did not take all {files} files: {found}")


def _cpu_seconds(daemon: Daemon) -> float:
    """This includes the children that have ended."""
    process = psutil.Process(daemon.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def _delay(daemon: Daemon, path: Path) -> float:
    """The median time from a write until its turn can be read."""
    with daemon.connect() as db:
        thread = db.thread(path.stem)

        def append() -> None:
            before = thread.info().turn_count
            _write(path, 1)
            while thread.info().turn_count == before:
                time.sleep(0.005)

        times = []
        for _ in range(_APPENDS):
            times.append(timed(append))
            time.sleep(0.3)
    return sorted(times)[_APPENDS // 2]
