"""Where Context's work runs, by its size: on the event loop, in a thread, or in the worker."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from threadd.common.limits import MIB

T = TypeVar("T")

# Work on more parts or bytes than these leaves the event loop. A turn counts as one more part.
INLINE_PARTS, INLINE_BYTES = 1000, MIB
# Past these a thread is not enough, because it keeps the GIL to parse, write or free one value.
THREAD_PARTS, THREAD_BYTES = 10_000, 4 * MIB


async def run(work: Callable[[], T], *, in_thread: bool) -> T:
    return await asyncio.to_thread(work) if in_thread else work()
