"""Starts the daemon of a home."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from urllib.parse import unquote_to_bytes

from threadd.common import autostart
from threadd.common.errors import Unavailable
from threadd.common.home import Home, try_lock

_QUOTED_LOG_LINES = 5


class Process:
    """A daemon that this program started, logging to its home."""

    def __init__(
        self,
        home: Home,
        flags: Sequence[str] = (),
        env: Mapping[str, str] = os.environ,
        detached: bool = True,
    ) -> None:
        self._home = home
        with home.log.open("ab") as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(
                # -P keeps the working directory's modules out of the daemon.
                [sys.executable, "-P", "-m", "threadd", "serve", *flags],
                env={**env, "THREADD_HOME": str(home.path)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=home.path if detached else None,
                start_new_session=detached,
            )
        # Reap the child when it exits, or its zombie would look like a running daemon.
        threading.Thread(target=self.popen.wait, name="threadd-reaper", daemon=True).start()

    @property
    def ended(self) -> bool:
        return self.popen.returncode is not None

    def failure(self) -> Unavailable:
        """The error for a daemon that failed to start, quoting the end of its log."""
        with self._home.log.open("rb") as log:
            log.seek(self._log_start)
            lines = log.read().decode(errors="replace").strip().splitlines()
        said = "\n".join(lines[-_QUOTED_LOG_LINES:]).removeprefix("error: ")
        status = self.popen.returncode
        ending = (
            f"signal {-status} ({signal.strsignal(-status)})"
            if status < 0
            else f"exit status {status}"
        )
        causes = [said, f"it ended with {ending}" if status < 0 or not said else ""]
        try:
            # What keeps this line out of the log also kept out the daemon's own error.
            with self._home.log.open("a") as note:
                print(f"the daemon failed to start, and ended with {ending}", file=note)
        except OSError as error:
            causes.append(f"{self._home.path} cannot be written to: {error.strerror}")
        cause = "; ".join(filter(None, causes))
        return Unavailable(f"the daemon failed to start (its log is {self._home.log}): {cause}")


class Starter(ExitStack):
    """Starts the local daemon in non-blocking steps, so that both clients can drive it."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._process: Process | None = None

    def step(self) -> bool:
        """Whether a daemon listens. Starts one if none runs, and raises if that one fails."""
        try:
            if self._home.running_pid() is not None:
                return listening(self._home)
            if self._process is None:
                self._start()
        except OSError as error:
            raise Unavailable(f"cannot start the daemon in {self._home.path}: {error}") from None
        if self._process and self._process.ended and self._home.running_pid() is None:
            raise self._process.failure()
        return False

    def _start(self) -> None:
        """Hold a lock while starting, so that racing clients start only one daemon."""
        self._home.create()
        with ExitStack() as attempt:
            lock = attempt.enter_context(autostart.start_lock(self._home))
            if try_lock(lock) and self._home.running_pid() is None:
                self._process = Process(self._home, env=autostart.environment())
                self.push(attempt.pop_all())


def listening(home: Home) -> bool:
    """Probe the socket directly, since a gRPC channel would back off after each failure."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(unquote_to_bytes(home.address().removeprefix("unix:"))) == 0
