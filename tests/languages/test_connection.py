import os
from pathlib import Path

import pytest
from support.languages import by_grpc, refused
from support.web_drivers import Serving

from threadd.common.home import Home


def serves(driver, daemon, **env):
    driver.connect({f"THREADD_{name}": value for name, value in env.items()})
    return driver.call(method="Stats")[0]["pid"] == daemon.pid


@pytest.fixture
def alias(daemon):
    """Makes a path another name of the daemon's home."""

    def make(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(daemon.home)
        return path

    return make


@pytest.fixture
def short(tmp_path_factory):
    return tmp_path_factory.mktemp("h")


@pytest.mark.parametrize("name", ["a b", "50%25?#", "a,b", "a,b:1", "blå", "a\nb", "long" * 40])
@by_grpc
def test_an_odd_home(driver, daemon, alias, short, name):
    home = alias(short / name)
    try:
        assert serves(driver, daemon, HOME=f"{home}/")
        assert serves(driver, daemon, ADDR=f"unix:{home}/threadd.sock")
        assert serves(driver, daemon, ADDR=f"unix://{home}/threadd.sock")
        assert serves(driver, daemon, ADDR=Home(home).address())
    finally:
        for link in Path(f"/tmp/threadd-{os.getuid()}").glob("*"):
            if link.is_symlink() and link.readlink() == home:
                link.unlink()


@by_grpc
def test_a_relative_home_and_one_under_a_tilde(driver, daemon, alias, short):
    alias(short / "data")
    assert serves(driver, daemon, HOME=os.path.relpath(short / "data"))
    driver.connect({"HOME": short, "THREADD_HOME": "~/data"})
    assert driver.call(method="Stats")[0]["pid"] == daemon.pid


@pytest.mark.parametrize("xdg", ["", "relative", "{}/xdg"])
@by_grpc
def test_the_default_home_is_that_of_python(driver, daemon, alias, short, monkeypatch, xdg):
    env = {"HOME": str(short), "XDG_DATA_HOME": xdg.format(short), "THREADD_HOME": ""}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert Home.find().path.is_relative_to(short)
    alias(Home.find().path)
    assert driver.connect(env).call(method="Stats")[0]["pid"] == daemon.pid


@by_grpc
def test_without_a_daemon_it_says_how_to_start_one(driver, short):
    with refused("Unavailable", rf"{short}/threadd\.sock.*`threadd serve`"):
        driver.connect({"THREADD_HOME": short})
    assert not list(short.iterdir())


@by_grpc
def test_it_passes_over_daemons_that_are_down(driver, daemon, short):
    down = f"unix:{short}/first , unix:{short}/second,"
    assert serves(driver, daemon, ADDR=f"{down}{daemon.address}, ")
    with refused("Unavailable", "first.*second"):
        driver.connect({"THREADD_ADDR": down})


@pytest.mark.parametrize(
    "address", [",", "localhost", ":7070", "localhost:70000", "ftp://localhost:1"]
)
@by_grpc
def test_a_malformed_address(driver, address):
    with refused("InvalidInput", "HOST:PORT"):
        driver.connect({"THREADD_ADDR": address})


def test_a_mangled_token(driver, daemon):
    with refused("InvalidInput", "copy it again"):
        serves(driver, daemon, ADDR=daemon.address, TOKEN="“secret”")


def test_a_closed_client_has_let_go_and_says_so(client, chat):
    client.lock("chat")
    client.watch("chat")
    client.close()
    assert not chat.info().is_running
    assert client.next() is None
    with refused("Unavailable", "closed"):
        client.info("chat")


def test_a_request_past_the_limit_names_it(driver):
    with Serving(flags=["--max-request-bytes", "100000"]) as strict:
        driver.connect({"THREADD_HOME": strict.home}).create(request={"id": "chat"})
        with refused("InvalidInput", "max_request_bytes"):
            driver.say("chat", text="x" * 200_000)
