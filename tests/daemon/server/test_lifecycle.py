"""Starting, refusing to start, and stopping."""

import hashlib
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import lmdb
import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of, wait_until

import threadd
from threadd import v1
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon


def fingerprint(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def test_only_its_owner_reaches_the_socket_and_the_files(own_daemon):
    assert (own_daemon.home / "threadd.sock").is_socket()
    for path in (own_daemon.home, *own_daemon.home.glob("store/**/*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


@pytest.mark.slow
def test_a_second_daemon_is_refused_the_home_and_the_store(own_daemon, tmp_path):
    assert f"pid {own_daemon.pid}" in Cli(own_daemon.home).piped("serve", status=1).err
    store = f"lmdb:{own_daemon.home / 'store'}"
    assert "another daemon" in Cli(tmp_path).piped("serve", "--store", store, status=1).err
    with own_daemon.connect() as db:
        assert db.stats().pid == own_daemon.pid


def test_a_newer_format_is_refused_untouched(own_daemon):
    own_daemon.stop()
    store = own_daemon.home / "store"
    with lmdb.open(str(store), max_dbs=4) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"%d" % (FORMAT_VERSION + 1), db=env.open_db(b"meta", txn))
    before = fingerprint(store)
    with refused("UNAVAILABLE", f"has format {FORMAT_VERSION + 1}"):
        own_daemon.start()
    assert fingerprint(store) == before


@pytest.mark.slow
def test_a_home_last_served_with_another_store_is_not_started_empty(tmp_path):
    elsewhere = f"lmdb:{tmp_path / 'elsewhere'}"
    with Daemon(tmp_path / "home", ["--store", elsewhere]) as daemon:
        with daemon.connect() as db:
            db.create("kept")
        daemon.flags = []
        with refused("UNAVAILABLE", elsewhere):
            daemon.restart()
        (daemon.home / "config.toml").write_text(f'store = "{elsewhere}"')
        with daemon.start().connect() as db:
            assert db.thread("kept")


def test_the_config_takes_the_flags_of_serve_and_a_flag_wins(tmp_path):
    config = "max_metadata_pairs = 1\r\nmax-state-value-bytes = 1\r\n"
    (tmp_path / "config.toml").write_text(config, "utf-8-sig")
    with Daemon(tmp_path, ["--max-state-value-bytes", "9"]) as daemon, daemon.connect() as db:
        db.create(state={"k": 123})
        with refused("LIMIT_EXCEEDED", "max_metadata_pairs is 1"):
            db.create(tags=["a", "b"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("store = ", "not valid TOML"),
        ("colour = 1", "unknown setting 'colour'"),
        ('default_ttl = "soon"', "default_ttl"),
        ('store = "redis://x"', "no kind of store"),
    ],
)
def test_a_bad_config_is_named(tmp_path, config, cause):
    (tmp_path / "config.toml").write_text(config)
    assert cause in Cli(tmp_path).piped("serve", status=1).err


@pytest.mark.slow
def test_sigterm_finishes_the_calls_in_hand(own_daemon):
    written = [os.urandom(400_000).hex() for _ in range(30)]
    with own_daemon.connect(retry_for=0) as db, ThreadPoolExecutor() as pool:
        chat = db.create()
        chat.append(*(threadd.Turn.new(role="event", text=text) for text in written))
        reading, watching = chat.turns(), chat.watch()
        os.kill(own_daemon.pid, signal.SIGTERM)
        wait_until(lambda: "stopping" in own_daemon.log)
        assert texts(reading) == written
        assert own_daemon.wait() == 0
        assert not (own_daemon.home / "threadd.sock").exists()
        resumed = pool.submit(next, watching)
        with own_daemon.start().connect() as other:
            other.thread(chat.id).append(said("back"))
        assert texts(resumed.result().turns) == ["back"]


@pytest.mark.slow
@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_the_memory_store_leaves_nothing(end):
    with Daemon() as daemon:
        with daemon.connect() as db:
            thread_of(db, "ephemeral").put_artifact(b"ephemeral")
            assert len(db.search("ephemeral").all()) == 1
            assert db.stats().store == "memory"
        end(daemon)
        assert {path.name for path in fingerprint(daemon.home)} <= {"threadd.log", "threadd.lock"}
        with daemon.start().connect() as db:
            assert db.list().all() == []


def test_deltas_never_reach_the_disk(own_daemon):
    with own_daemon.connect() as db:
        chat = db.create()
        assert db.verify() == []  # It makes a checkpoint, which would otherwise come later.
        with chat.watch(timeout=60) as events:
            before = fingerprint(own_daemon.home / "store")
            db.call(v1.PublishRequest(thread_id=chat.id, deltas=[v1.Delta(text="fleeting")]))
            assert next(events).text == "fleeting"
        assert fingerprint(own_daemon.home / "store") == before
