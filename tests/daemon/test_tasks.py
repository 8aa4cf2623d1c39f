import asyncio
import threading
from contextlib import suppress

from threadd.daemon import tasks


async def test_a_thread_that_gives_way_waits_for_the_event_loop(monkeypatch):
    monkeypatch.setattr(tasks, "SLICE_SECONDS", -1)
    loop, steps, has_begun = asyncio.get_running_loop(), [], threading.Event()

    def hold_the_loop():
        has_begun.set()
        threading.Event().wait(0.05)
        steps.append("loop")

    def work():
        loop.call_soon_threadsafe(hold_the_loop)
        has_begun.wait()
        tasks.give_way()
        steps.append("thread")

    await tasks.in_thread(work)
    assert steps == ["loop", "thread"]


async def test_a_task_that_drops_a_cancellation_is_cancelled_again(monkeypatch):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(tasks, "_CLEAN_UP_SECONDS", 0.01)
    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await tasks.cancel_all([task])
    assert task.cancelled()
