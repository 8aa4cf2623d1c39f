"""`serve --take-over`: replaces a daemon that a client started, and never any other."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from threadd.common import autostart
from threadd.common.home import Home, try_lock

log = logging.getLogger(__name__)

# The two waits together stay within the 90 seconds that systemd allows a start.
_WAIT_SECONDS = 40
_POLL_SECONDS = 0.02


def claim(home: Home) -> BinaryIO | None:
    """Like `Home.claim`, but first let a daemon that a client started finish its calls and exit."""
    with autostart.start_lock(home) as lock:
        # A client holds the lock until its daemon serves. If that client is stuck, go on without.
        _wait_until(lambda: try_lock(lock))
        if pid := autostart.running_pid(home):
            log.info("taking over from the daemon that a client started (pid %d)", pid)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            _wait_until(lambda: home.running_pid() != pid)
        return home.claim()


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
