import os
import signal
from contextlib import ExitStack

import pytest
from support.clients import program, said, texts, wait_until

import threadd
import threadd.aio
from threadd.common.home import Home


def end(home, how):
    if pid := home.running_pid():
        os.kill(pid, how)
        wait_until(lambda: home.running_pid() is None)


@pytest.fixture
def home(request, tmp_path, monkeypatch):
    home = Home(tmp_path / getattr(request, "param", "home"))
    monkeypatch.setenv("THREADD_HOME", str(home.path))
    monkeypatch.delenv("THREADD_ADDR", raising=False)
    yield home
    end(home, signal.SIGKILL)


@pytest.mark.slow
def test_racing_starters_end_up_with_one_daemon_that_outlives_them(home):
    source = """
        connect = threadd.connect
        print("ready"); input()
        print(connect().stats().pid)
    """
    with ExitStack() as stack:
        racers = [stack.enter_context(program(source)) for _ in range(4)]
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 4
        for racer in racers:
            print(file=racer.stdin, flush=True)
        pids = {int(racer.stdout.read()) for racer in racers}
    assert pids == {home.running_pid()}


@pytest.mark.parametrize(
    "home",
    ["50%41 ?#å", "x" * 150 + "/%2F é", "Lee, Ann"],
    indirect=True,
    ids=["odd", "long", "comma"],
)
def test_any_home_works(home):
    with threadd.connect() as db, threadd.connect(f"unix:{home.socket}") as by_path:
        db.create("here")
        assert by_path.thread("here").id == "here"
    assert home.socket.is_socket()


def test_a_failed_start_quotes_its_cause(home):
    home.create()
    home.log.write_text("an older complaint\n")
    home.config.write_text("this is not TOML")
    with pytest.raises(threadd.Unavailable, match=r"(?s)failed to start.*config\.toml") as caught:
        threadd.connect(timeout=200)
    assert "older" not in str(caught.value)


def test_an_address_never_starts_one(home, monkeypatch):
    with pytest.raises(threadd.Unavailable, match="cannot reach"):
        threadd.connect(home.address())
    monkeypatch.setenv("THREADD_ADDR", home.address())
    with pytest.raises(threadd.Unavailable, match="cannot reach"):
        threadd.connect()
    assert not home.path.exists()


def test_a_crashed_daemon_is_revived_and_a_stopped_one_is_not(home):
    with threadd.connect(retry_for=1) as db:
        chat = db.create()
        chat.append(said("before"))
        end(home, signal.SIGKILL)
        chat.append(said("after"))
        assert texts(chat.turns()) == ["before", "after"]
        end(home, signal.SIGTERM)
        with pytest.raises(threadd.Unavailable):
            chat.info()
    assert home.running_pid() is None


@pytest.mark.slow
async def test_asyncio_starts_and_revives_it(home):
    async with threadd.aio.connect() as db:
        first = (await db.stats()).pid
        end(home, signal.SIGKILL)
        assert first != (await db.stats()).pid == home.running_pid()
