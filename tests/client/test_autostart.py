import os
import signal
import socket
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import pytest
from support.clients import program, said, texts, wait_until

import threadd
import threadd.aio
from threadd.client.launch import Process
from threadd.common import autostart
from threadd.common.home import Home, try_lock
from threadd.testing import Daemon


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


def test_a_start_that_cannot_write_its_log_names_the_cause(home):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        try:
            threadd.connect()
        except threadd.Unavailable as error:
            print(error)
    """
    with program(source) as process:
        assert f"{home.path} cannot be written to: File too large" in process.stdout.read()


def test_a_claim_that_cannot_write_its_pid_lets_go_at_once(home):
    source = """
        import resource
        from threadd.common.home import Home
        home = Home.find()
        home.create()
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        try:
            home.claim()
        except OSError:
            print(home.running_pid())
    """
    with program(source) as process:
        assert process.stdout.read() == "None\n"


def test_a_start_that_is_killed_names_the_signal(home):
    home.create()
    os.mkfifo(home.config)  # The daemon waits to read it.
    process = Process(home)
    process.popen.kill()
    wait_until(lambda: process.ended)
    assert "signal 9" in str(process.failure())


@pytest.fixture
def systemd(monkeypatch):
    """The socket on which a unit reports that it is ready."""
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"{folder}/notify")
        notify.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        yield notify


@pytest.mark.slow
def test_a_crashed_unit_takes_its_home_back_from_a_clients_daemon(home, systemd):
    with Daemon(home.path) as unit, threadd.connect(retry_for=60) as db:
        assert systemd.recv(99) == b"READY=1"
        chat = db.create()
        unit.kill()
        chat.append(said("between"))
        with pytest.raises(BlockingIOError):
            systemd.recv(99)
        unit.start()
        assert systemd.recv(99) == b"READY=1"
        assert (db.stats().pid, texts(chat.turns())) == (unit.pid, ["between"])
        assert "stopped" in unit.log


@pytest.mark.slow
def test_no_client_starts_a_daemon_during_a_take_over(home):
    def is_start_locked():
        with autostart.start_lock(home) as lock:
            return not try_lock(lock)

    home.create()
    home.config.write_text("take_over = true")
    threadd.connect().close()
    os.kill(first := home.running_pid(), signal.SIGSTOP)
    unit = Process(home)
    wait_until(lambda: "taking over" in home.log.read_text())
    assert is_start_locked()
    os.kill(first, signal.SIGCONT)
    wait_until(lambda: home.running_pid() != first)
    with threadd.connect() as db:
        assert db.stats().pid == unit.popen.pid


@pytest.mark.slow
def test_only_a_clients_daemon_is_taken_over_and_only_on_request(home):
    def is_refused(*flags):
        before = home.running_pid()
        with pytest.raises(threadd.Unavailable, match="already running"):
            Daemon(home.path, flags).start()
        return home.running_pid() == before

    threadd.connect().close()
    assert is_refused()
    end(home, signal.SIGKILL)
    with Daemon(home.path, ["--take-over"]):
        assert is_refused("--take-over")
