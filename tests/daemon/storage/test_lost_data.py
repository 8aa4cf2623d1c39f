"""A store that has lost its rows loses nothing more through a start, a sweep or a compaction."""

import os
import shutil

import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of, wait_until
from support.damage import flipped, spoil
from support.disk import read_files
from support.postgres import sql

from threadd.daemon.storage import keys
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.lmdb.environment import open_environment


def data_file(daemon):
    [file] = daemon.home.rglob("data.mdb")
    return file


def replace_data_file(daemon, content):
    """Start the daemon on another data.mdb, with all other files made old, and return the last."""
    daemon.stop()
    last = data_file(daemon).read_bytes()
    data_file(daemon).write_bytes(content)
    for path in data_file(daemon).parent.rglob("*"):
        os.utime(path, (0, 0))
    daemon.start()
    return last


def copy_data_file(daemon):
    daemon.stop()
    content = data_file(daemon).read_bytes()
    daemon.start()
    return content


@pytest.mark.parametrize("store_kind", ["lmdb", "json"])
@pytest.mark.parametrize("loss", ["is empty", "is missing"])
def test_a_store_without_its_data_file_is_refused_and_left_alone(daemon_on, store_kind, loss):
    with daemon_on(store_kind) as daemon, daemon.connect() as db:
        chat = thread_of(db, "one")
        put = chat.put_artifact(b"a file")
        daemon.kill()
        file = data_file(daemon)
        content = file.read_bytes()
        file.write_bytes(b"") if loss == "is empty" else file.unlink()
        before = read_files(file.parent)

        failed = Cli(daemon.home).piped("serve", *daemon.flags, status=1)
        assert f"{file} {loss}" in failed.err
        assert f"move {file.parent} away" in failed.err
        assert read_files(file.parent) == before

        file.write_bytes(content)
        daemon.start()
        assert (texts(chat.turns()), chat.get_artifact(put.id)) == (["one"], b"a file")


@pytest.mark.parametrize("other", ["artifacts", "wal"])
def test_either_of_its_other_files_shows_that_a_store_was_there(tmp_path, other):
    (tmp_path / other).touch()
    with refused("DAMAGED", other):
        open_environment(tmp_path)


@pytest.mark.parametrize("left", [["lock.mdb"], ["lock.mdb", "data.mdb"]])
async def test_a_crash_in_the_first_creation_does_not_stop_the_next(tmp_path, left):
    for name in left:
        (tmp_path / name).touch()
    engine = LmdbEngine(tmp_path)
    await engine.write(lambda txn: txn.put(b"key", b"value"))
    assert await engine.read(lambda txn: txn.get(b"key")) == b"value"
    await engine.close()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lmdb", "json"])
def test_an_old_data_file_costs_no_newer_artifact(daemon_on, kind):
    with daemon_on(kind) as daemon, daemon.connect() as db:
        old = copy_data_file(daemon)
        put = db.put_artifact(b"newer")
        newer = replace_data_file(daemon, old)
        db.compact()
        replace_data_file(daemon, newer)
        assert db.get_artifact(put.id) == b"newer"
        assert put.sha256 in daemon.log


def test_an_emptied_database_costs_no_artifact(postgres_server, daemon_on):
    with daemon_on("postgres") as daemon, daemon.connect() as db:
        url, put = daemon.flags[-1], db.put_artifact(b"a file")
        daemon.stop()
        sql(url, "create table saved as select * from threadd.pairs")
        sql(url, "truncate threadd.pairs")
        sql(url, "update threadd.blobs set kept_at = kept_at - interval '2 days'")
        daemon.start()
        db.compact()
        sql(url, "insert into threadd.pairs select * from saved")
        assert db.get_artifact(put.id) == b"a file"
        wait_until(lambda: put.sha256 in daemon.log)


@pytest.mark.slow
def test_an_old_data_file_costs_no_json_file(daemon_on):
    with daemon_on("json") as daemon, daemon.connect() as db:
        folder, grown = daemon.home / "threads", thread_of(db, "one", id="grown")
        old = copy_data_file(daemon)
        grown.append(said("two"))
        newer = thread_of(db, "newer", id="newer")
        put = newer.put_artifact(b"a file")
        longer = (folder / "grown.json").read_bytes()

        replace_data_file(daemon, old)
        assert (texts(newer.turns()), newer.get_artifact(put.id)) == (["newer"], b"a file")
        assert texts(grown.turns()) == ["one"]
        assert [path.read_bytes() for path in folder.glob("kept/*")] == [longer]

        shutil.rmtree(folder / "kept")
        newer.delete()
        daemon.restart()
        assert [path.name for path in folder.glob("[!.]*")] == ["grown.json"]
        assert len(os.listdir(folder / ".threadd/ledger")) == 1


@pytest.mark.slow
def test_a_damaged_thread_keeps_its_json_file(daemon_on):
    with daemon_on("json") as daemon, daemon.connect() as db:
        folder, uid = daemon.home / "threads", thread_of(db, "one", id="damaged").info().uid
        before = (folder / "damaged.json").read_bytes()
        spoil(daemon, {keys.thread(bytes.fromhex(uid)): lambda row: flipped(row, 100)})
        db.create("other")
        assert (folder / "damaged.json").read_bytes() == before
        assert (folder / "other.json").exists()
