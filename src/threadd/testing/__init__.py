"""A throwaway daemon for tests."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import threadd
from threadd.client.launch import Process, listening
from threadd.common.errors import Error, Unavailable
from threadd.common.home import Home

__all__ = ["Daemon"]

_TIMEOUT_SECONDS = 60
_NOT_SETTINGS = ("THREADD_DEBUG", "THREADD_SEMANTIC_KEY")


class Daemon:
    """A real daemon in a child process, which a `with` block starts and stops.

    Without `home` it keeps its threads in memory, and gets a temporary home that `close` removes.
    `flags` go to `threadd serve` and `env` into its environment; change either, and the next
    start uses it. It ignores the settings in your own THREADD_* variables.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._temporary = home is None
        self._home = Home(Path(tempfile.mkdtemp(prefix="threadd-") if home is None else home))
        self._process: Process | None = None
        self.home = self._home.path
        self.address = self._home.address()
        self.flags = list(flags)
        self.env = dict(env or {})

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._process is not None and not self._process.ended

    @property
    def pid(self) -> int:
        """The process id from the last start."""
        return self._child.pid

    @property
    def log(self) -> str:
        """Everything that the daemon has logged, over all its starts."""
        return self._home.log.read_text(errors="replace") if self._home.log.exists() else ""

    @property
    def http_url(self) -> str:
        """Where it serves HTTP, if it was started with flags such as `--http 127.0.0.1:0`."""
        with self.connect() as db:
            url: str = db.stats().http
        if not url:
            raise Error('the daemon serves no HTTP; give it flags=["--http", "127.0.0.1:0"]')
        return url

    def connect(self, **options: Any) -> "threadd.Client":
        """A blocking client; takes the options of `threadd.connect`."""
        return threadd.connect(self.address, **options)

    def start(self) -> Self:
        """Start the daemon unless it is running, and wait until it serves."""
        if self._process is None or self._process.ended:
            self._home.create()
            # The last --store flag wins, so the caller's flags can override this one.
            flags = ["--store", "memory", *self.flags] if self._temporary else self.flags
            self._process = Process(self._home, flags, _inherited() | self.env, detached=False)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not self._serves():
            if self._process.ended:
                raise self._process.failure()
            if time.monotonic() > deadline:
                self.kill()
                raise Unavailable(f"the daemon did not start in time; its log:\n{self.log}")
            time.sleep(0.02)
        return self

    def stop(self) -> None:
        """Ask the daemon to finish its calls and exit, and wait until it has."""
        try:
            self._end(signal.SIGTERM)
        except subprocess.TimeoutExpired:
            self.kill()
            raise Error(f"the daemon did not stop in time; its log:\n{self.log}") from None

    def kill(self) -> None:
        """Kill the daemon, as a crash would."""
        self._end(signal.SIGKILL)

    def wait(self) -> int:
        """Wait until the daemon exits by itself, and return its exit status."""
        return self._child.wait(_TIMEOUT_SECONDS)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stop it, and remove its home if that is temporary."""
        self.stop()
        if self._temporary:
            shutil.rmtree(self.home, ignore_errors=True)

    @property
    def _child(self) -> "subprocess.Popen[bytes]":
        if self._process is None:
            raise Error("the daemon was never started")
        return self._process.popen

    def _end(self, how: signal.Signals) -> None:
        if self.running:
            self._child.send_signal(how)
            self._child.send_signal(signal.SIGCONT)  # in case a test paused it
            self.wait()

    def _serves(self) -> bool:
        if self._home.running_pid() != self.pid or not listening(self._home):
            return False
        try:
            self.connect().close()
        except Unavailable:
            return False
        return True


def _inherited() -> dict[str, str]:
    """A variable such as THREADD_STORE would aim a test at the user's real threads."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("THREADD_") or name in _NOT_SETTINGS
    }
