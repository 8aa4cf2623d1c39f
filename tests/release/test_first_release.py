"""The first release's client works with today's daemon, and today's client with its daemon."""

import os
import signal
import tempfile
from importlib.metadata import Distribution
from pathlib import Path

import psutil
import pytest
from support.clients import refused, said, texts, wait_until
from support.languages import CLIENTS, blocks_in, need

import threadd
import threadd.aio
from threadd.apps.cli import main
from threadd.common.home import Home
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon, plugin

TODAYS_SOURCE = str(Path(threadd.__file__).parents[1])

# As if threadd were upgraded under a running program: the program keeps the old client, and a
# daemon that it starts is the new one.
UPGRADE = f"import os; os.environ['PYTHONPATH'] = {TODAYS_SOURCE!r}\n"

# Runs the release's own tests, once it is sure that the daemons which they start are today's.
OWN_TESTS = f"""{UPGRADE}
import sys, pytest
from threadd.testing import Daemon
with Daemon() as daemon, daemon.connect() as db:
    assert db.stats().format_version == {FORMAT_VERSION}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-W", "ignore", *sys.argv[1:]]))
"""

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


def test_the_old_clients_of_all_languages_pass_their_own_tests(first_release):
    need("go")
    need("npm")
    if not (modules := CLIENTS / "typescript/node_modules").is_dir():
        pytest.skip("clients/typescript has no node_modules; `make test-all` installs them")
    (first_release.root / "clients/typescript/node_modules").symlink_to(modules)
    file = "tests/languages/test_conformance.py"
    # Their sockets need a shorter path than `tmp_path` has.
    with tempfile.TemporaryDirectory() as short:
        options = ["--basetemp", short, "-rp", "-k", "each_reads or every_call or handles", file]
        output = first_release.python("-c", OWN_TESTS, *options, env={"CI": "true"})
    for language in ("go", "typescript"):
        assert f"PASSED {file}::test_every_call_reaches_the_daemon[{language}]" in output


def test_the_old_entry_points_load_todays_code(first_release):
    """An editable installation keeps its script and its metadata when the clone is updated."""
    [metadata] = first_release.packages.glob("threadd-*.dist-info")
    loaded = {each.group: each.load() for each in Distribution.at(metadata).entry_points}
    assert loaded == {"console_scripts": main, "pytest11": plugin}


@pytest.fixture
def old_daemon(first_release, tmp_path):
    with Daemon(tmp_path / "home", env=first_release.env) as daemon:
        assert not (daemon.home / "threadd.pipe").exists()
        yield daemon
        assert "Traceback" not in daemon.log


def test_todays_client_reaches_the_old_daemon(old_daemon):
    with old_daemon.connect() as db, old_daemon.connect() as other:
        assert db.stats().format_version == 1
        chat = db.create("chat")
        chat.append(said("one"), said("two"))
        assert texts(chat.turns()) == texts(chat.turns()) == ["one", "two"]
        other.thread("chat").append(said("other"), keep=1)
        assert texts(chat.turns()) == ["one", "other"]
        chat.delete()
        with refused("THREAD_NOT_FOUND"):
            chat.turns().all()


async def test_todays_async_client_reaches_the_old_daemon(old_daemon):
    async with threadd.aio.connect(old_daemon.address) as db:
        chat, written = await db.create("chat"), []
        for text in ("one", "two"):
            await chat.append(said(text))
            written.append(text)
            assert [turn.text async for turn in chat.turns()] == written


def test_todays_client_follows_an_upgrade_of_its_daemon(old_daemon):
    with old_daemon.connect() as db:
        chat = db.create()
        chat.append(said("before"))
        assert texts(chat.turns()) == ["before"]
        old_daemon.env.clear()
        old_daemon.restart()
        chat.append(said("after"))
        assert texts(chat.turns()) == ["before", "after"]


def test_todays_client_ignores_the_pipe_that_a_killed_daemon_left(first_release):
    with Daemon() as daemon, daemon.connect() as db:
        db.create().append(said("before"))
        daemon.kill()
        assert (daemon.home / "threadd.pipe").exists()
        daemon.env = first_release.env
        daemon.start()
        chat = db.create()
        chat.append(said("after"))
        assert (texts(chat.turns()), db.stats().format_version) == (["after"], 1)
