"""Rate limits by token. They are counted in memory, so each daemon of a fleet has its own count."""

import math
import time
from collections import OrderedDict

from threadd.common.errors import RateLimited, Reason, failure
from threadd.daemon.core import times
from threadd.daemon.server.auth.authenticator import Grant


class RateLimits:
    """A token bucket for each token, kept as the time at which it will be full again."""

    def __init__(self) -> None:
        self._full_at: OrderedDict[bytes, int] = OrderedDict()

    def spend(self, grant: Grant, calls: int, instead_of: int = 0) -> None:
        """Take the calls from the token's bucket and its maker's, or raise and take none.

        A Batch is one call until it has been read. That one is given back as `instead_of`.
        """
        now, wait, buckets = time.monotonic_ns(), 0, {}
        for key, token, _ in filter(None, grant) if calls else ():
            if not (most := token.rate_limit.calls):
                continue
            period = times.nanos(token.rate_limit.period)
            self._forget_some(now)
            full_at = max(self._full_at.get(key, now) - instead_of * period // most, now)
            self._full_at[key], buckets[key] = full_at, full_at + calls * period // most
            wait = max(wait, buckets[key] - period - now)
            if calls > most:
                problem = f"the Batch has more writes than the token's rate limit of {most:,}"
                raise failure(Reason.LIMIT_EXCEEDED, f"{problem}; split it", limit="rate_limit")
        if wait:
            seconds = f"{math.ceil(1000 * wait / times.SECOND) / 1000:.3f}"
            raise RateLimited(
                f"the token is past its rate limit; try again in {seconds} seconds",
                metadata={"retry_after": seconds},
            )
        self._full_at.update(buckets)

    def _forget_some(self, now: int) -> None:
        """Look at two buckets for each that may be added, so that full ones cannot pile up."""
        for _ in range(min(2, len(self._full_at))):
            key, full_at = self._full_at.popitem(last=False)
            if full_at > now:
                self._full_at[key] = full_at
