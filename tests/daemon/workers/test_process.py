"""Worker processes. The functions are the standard library's, which a worker can import."""

import asyncio
import operator
import os
import subprocess
import sys
import time
import tracemalloc
from functools import partial

import pytest

from threadd.daemon.workers import process
from threadd.daemon.workers.process import Worker, WorkerFailed


async def test_a_worker_keeps_its_state_until_a_call_raises():
    worker = Worker("test", list)
    await worker.call(list.append, "x" * 3_000_000)
    assert await worker.call(list.pop) == "x" * 3_000_000
    for _ in range(2):
        with pytest.raises(WorkerFailed, match="IndexError: pop from empty list"):
            await worker.call(list.pop)
    assert not await worker.is_alive()
    await worker.stop()


async def test_large_bytes_reach_a_worker_without_being_copied():
    worker, parts = Worker("test", list), [os.urandom(250_000) for _ in range(40)]
    tracemalloc.start()
    try:
        await worker.call(list.extend, parts)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    received = await worker.call(list.copy)
    await worker.stop()
    assert received == parts
    assert peak < 1_000_000


async def test_a_cancelled_call_leaves_its_answer_to_no_one():
    worker = Worker("test", partial(float, 0.2))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(worker.call(time.sleep), 0.05)
    assert await worker.call(str) == "0.2"
    await worker.stop()


async def test_a_job_reports_progress_and_raises_its_own_error():
    seen = []
    await process.run(lambda *step: seen.append(step), operator.call, 1, 2)
    assert seen == [(1, 2)]
    with pytest.raises(TypeError):
        await process.run(print, int)


def test_a_probe_tells_success_from_an_error_and_an_exit():
    assert process.succeeds(int, "1")
    assert not process.succeeds(int, "x")
    assert not process.succeeds(os._exit, 0)


@pytest.mark.parametrize(
    ("module", "unwanted"), [("images", "PIL"), ("image_worker", "PIL"), ("image_decoder", "grpc")]
)
def test_pillow_and_grpc_stay_in_their_own_processes(module, unwanted):
    check = f"import sys, threadd.daemon.core.artifacts.{module}; exit({unwanted!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
