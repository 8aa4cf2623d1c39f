import os
import stat
import threading
from urllib.parse import unquote

import pytest

import threadd
from threadd.common.home import SOCKET_PATH_BYTES, Home


def test_the_environment_names_the_home(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THREADD_HOME", "data")
    assert Home.find().socket == tmp_path / "data/threadd.sock"


def test_an_existing_directory_becomes_private(tmp_path):
    tmp_path.chmod(0o755)
    Home(tmp_path).create()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


def test_a_file_in_its_place_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(threadd.Unavailable, match="taken"):
        Home(tmp_path / "taken").create()


def test_only_one_claims_it(tmp_path):
    home = Home(tmp_path)
    assert home.running_pid() is None
    with home.claim():
        assert home.running_pid() == os.getpid()
        assert home.claim() is None
    assert home.running_pid() is None


def test_looking_never_passes_for_a_rival(tmp_path):
    home, done, seen = Home(tmp_path), threading.Event(), set()

    def look():
        while not done.is_set():
            seen.add(home.running_pid())

    looker = threading.Thread(target=look)
    looker.start()
    try:
        for _ in range(500):
            claim = home.claim()
            assert claim
            claim.close()
    finally:
        done.set()
        looker.join()
    assert seen <= {None, os.getpid()}


def test_a_long_path_gets_a_short_and_stable_address(tmp_path):
    home = Home(tmp_path / ("long" * 40))
    path = unquote(home.address().removeprefix("unix:"))
    assert len(path) <= SOCKET_PATH_BYTES
    assert os.path.realpath(path) == os.path.realpath(home.socket)
    assert Home(home.path).address() == home.address()
    os.unlink(os.path.dirname(path))
