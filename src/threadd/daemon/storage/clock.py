"""The store's clock. Leases, ttls and erasure rely on it, so it never steps back."""

import time

# While it is ahead of the system's clock, it runs at 19/20 of the speed, until the two meet.
_SLOWDOWN = 20
# A clock that is set back by more was plainly wrong, and a store that kept its time would be too.
_MOST_AHEAD = 24 * 3600 * 10**9


class Clock:
    def __init__(self) -> None:
        self._time, self._read_at = 0, time.monotonic_ns()

    def now(self) -> int:
        """Nanoseconds since 1970. Each reading is later than the last."""
        return self.follow(time.time_ns())

    def follow(self, system_time: int) -> int:
        """As `now`, for a store that takes its time from another machine."""
        read_at = time.monotonic_ns()
        elapsed = read_at - self._read_at
        earliest = self._time + elapsed - elapsed // _SLOWDOWN + 1
        now = earliest if 0 < earliest - system_time < _MOST_AHEAD else system_time
        self._time, self._read_at = now, read_at
        return now

    def reach(self, stored_time: int) -> None:
        """Move on to a time that the store has already used, if this clock is behind it."""
        if stored_time > self._time:
            self._time, self._read_at = stored_time, time.monotonic_ns()
