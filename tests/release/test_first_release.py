"""A program that uses the first release's client works with today's daemon."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from support.clients import texts, wait_until
from support.languages import blocks_in

import threadd
from threadd.common.home import Home

TODAYS_SOURCE = str(Path(threadd.__file__).parents[1])

# As if threadd were upgraded under a running program: the program keeps the old client, and a
# daemon that it starts is the new one.
UPGRADE = f"import os; os.environ['PYTHONPATH'] = {TODAYS_SOURCE!r}\n"

# The example in the first release's README, for asyncio.
ASYNC_EXAMPLE = """
import asyncio
import threadd.aio

async def main():
    async with threadd.aio.connect() as db:
        chat = await db.thread("support:42", create=True)
        async with chat.lock():
            await chat.append({"role": "user", "content": "Move my flight"})
            request = await chat.context("anthropic", max_tokens=8000)
        retry = await chat.fork(at=1)
        await chat.state.set("user:language", "nb")
        async for hit in db.search("flight"):
            print(hit.thread.id, hit.thread.turn_count)
    print(request["messages"], retry.id, sep="\\n")

asyncio.run(main())
"""


@pytest.fixture(params=["blocking", "async"])
def example(request, first_release):
    if request.param == "async":
        return ASYNC_EXAMPLE
    [block] = blocks_in(first_release.root / "README.md", "python")
    return block + 'print(request["messages"], retry.id, sep="\\n")'


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    yield home
    if pid := home.running_pid():
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: home.running_pid() is None)


def check_example(output, db):
    *hits, messages, fork = output.splitlines()
    assert "support:42 1" in hits
    assert "Move my flight" in messages
    chat = db.thread("support:42")
    assert texts(chat.turns()) == texts(db.thread(fork).turns()) == ["Move my flight"]
    assert chat.state["user:language"] == "nb"


def test_the_old_client_reaches_todays_daemon(first_release, example, db):
    env = {"THREADD_ADDR": db.address, "THREADD_NAMESPACE": db.namespace}
    check_example(first_release.python("-c", example, env=env), db)


def test_the_old_client_starts_todays_daemon(first_release, example, home):
    output = first_release.python("-c", UPGRADE + example, env={"THREADD_HOME": str(home.path)})
    with threadd.connect(home.address()) as db:
        assert psutil.Process(db.stats().pid).environ()["PYTHONPATH"] == TODAYS_SOURCE
        check_example(output, db)
    assert "Traceback" not in home.log.read_text()
