"""The ids with which a retried write takes effect only once."""

import os
import time


def new_request_id() -> str:
    """Ids sort by time, so that the daemon stores the replies to recent writes together."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(10).hex()}"
