"""Keeps Python's own machinery from holding up the event loop."""

import asyncio
import gc
import sys
import time

from threadd.daemon import heap

# How long a thread that prepares a large request keeps the GIL from the event loop.
_SWITCH_SECONDS = 0.0005
# A full garbage collection takes about 20 ms with this many more blocks of memory in use.
_FEW_BLOCKS = 100_000
_LONGEST_DELAY_SECONDS = 300


async def tune() -> None:
    """Run each full garbage collection when few objects are alive, and not amid a large call."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 2**30)
    while True:
        blocks, latest = sys.getallocatedblocks(), time.monotonic() + _LONGEST_DELAY_SECONDS
        while time.monotonic() < latest:
            await asyncio.sleep(1)
            # A cycle, such as that of a failed call's exception, may be holding a huge value.
            is_due = gc.get_count()[2] > old or heap.is_kept()
            if is_due and sys.getallocatedblocks() < blocks + _FEW_BLOCKS:
                break
        gc.collect()
