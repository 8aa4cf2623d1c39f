"""Named points at which tests have the daemon die: THREADD_DIE_AT=POINT, or POINT:N for the Nth."""

import os
import signal

_target, _, _count = os.environ.get("THREADD_DIE_AT", "").partition(":")
_passes_left = int(_count or 1)


def crash_point(name: str) -> None:
    global _passes_left
    if name == _target:
        _passes_left -= 1
        if _passes_left <= 0:
            os.kill(os.getpid(), signal.SIGKILL)
