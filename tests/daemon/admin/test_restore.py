"""The backup file, and what `threadd restore` refuses."""

import io
import os
import signal

import pytest
from support.cli import Cli
from support.clients import refused, thread_of

import threadd
from threadd.daemon.admin import backup_file, restore
from threadd.testing import Daemon


@pytest.fixture(scope="module")
def source():
    with Daemon() as daemon, daemon.connect() as db:
        thread_of(db, "puffin", id="chat").put_artifact(b"a file")
        yield db


@pytest.fixture(scope="module")
def backup(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "first backup"
    source.backup(path)
    return path


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def test_any_change_to_the_file_is_refused(backup):
    whole = backup.read_bytes()
    places = range(len(whole))
    spoiled = [whole[:at] for at in places] + [whole + b"\n"]
    spoiled += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for data in spoiled:
        with pytest.raises(threadd.Error, match=r"first backup is (damaged|not a threadd backup)"):
            restore.check(io.BytesIO(data), backup, lambda *_: None)


def test_a_bad_file_is_named_and_no_store_is_made(backup, home, tmp_path, monkeypatch):
    monkeypatch.setattr(backup_file, "FORMAT_VERSION", 99)
    newer = backup_file.Framer().start()
    monkeypatch.undo()
    bad, whole = tmp_path / "bad", backup.read_bytes()
    assert f"{bad}: No such file" in Cli(home)("restore", bad, status=1).err
    assert "not a regular file" in Cli(home)("restore", tmp_path, status=1).err
    for data, cause in [
        (whole[:-1], "is damaged: it is cut short"),
        (whole.replace(b"a file", b"a fole"), "is damaged: it fails its checksum"),
        (b"", "is not a threadd backup"),
        (newer, "was made by a newer threadd"),
    ]:
        bad.write_bytes(data)
        assert f"{bad} {cause}" in Cli(home)("restore", bad, status=1).err
    assert not home.exists()


@pytest.mark.slow
def test_only_an_empty_store_that_none_serves_is_restored(backup, home):
    cli = Cli(home)
    with Daemon(home) as daemon, daemon.connect() as db:
        assert db.search("puffin").all() == []
        cursor = db.watch().cursor
        assert "`threadd stop`" in cli("restore", backup, status=1).err
        daemon.stop()
        [summary] = cli("restore", backup, "--json").objects
        assert (summary["threads"], summary["turns"], summary["artifacts"]) == (1, 1, 1)
        assert "not empty" in cli("restore", backup, status=1).err
        daemon.start()
        assert [hit.thread.id for hit in db.search("puffin")] == ["chat"], "FRESH"
        with refused("CURSOR_EXPIRED"):
            db.watch(cursor=cursor)


def test_the_store_comes_from_the_flag_or_the_config(backup, home, tmp_path):
    cli = Cli(home)
    home.mkdir()
    (home / "config.toml").write_text(f'store = "lmdb:{tmp_path}/configured"')
    cli("restore", backup)
    cli("restore", backup, "--store", f"lmdb:{tmp_path}/named")
    assert {path.parent.name for path in tmp_path.rglob("data.mdb")} == {"configured", "named"}
    assert "memory" in cli("restore", backup, "--store", "memory", status=1).err
    assert "drop --address" in cli("restore", backup, "--address", "unix:other", status=2).err

    other = tmp_path / "other"
    Cli(other)("restore", backup, "--store", f"lmdb:{tmp_path}/named", status=1)
    assert not (other / "last-store").exists(), "a refusal changed the home's store"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["json", "postgres"])
def test_any_kind_of_store_can_be_restored(backup, daemon_on, kind):
    daemon = daemon_on(kind)
    Cli(daemon.home)("restore", backup, *daemon.flags)
    assert "not empty" in Cli(daemon.home)("restore", backup, *daemon.flags, status=1).err
    with daemon, daemon.connect() as db:
        [hit] = db.search("puffin")
        chat = db.thread(hit.thread.id)
        assert [chat.get_artifact(found.id) for found in chat.artifacts()] == [b"a file"]
        assert db.verify() == []
    if kind == "json":
        assert "puffin" in (daemon.home / "threads/chat.json").read_text()


@pytest.mark.slow
def test_half_a_restore_is_never_served_and_can_be_done_again(backup, home):
    cli = Cli(home)
    cli.piped("restore", backup, env={"THREADD_DIE_AT": "while_restoring"}, status=-signal.SIGKILL)
    assert "did not finish" in cli.piped("serve", status=1).err
    cli("restore", backup)
    with Daemon(home) as daemon, daemon.connect() as db:
        assert db.thread("chat").info().turn_count == 1
        assert db.verify() == []


def test_backup_writes_a_private_file_or_says_why_not(source, tmp_path):
    def backup(path, status):
        return Cli(tmp_path)("backup", path, "--address", source.address, status=status).err

    assert "1 thread, 1 turn and 1 artifact" in backup(tmp_path / "backup", 0)
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    assert "not a regular file" in backup(tmp_path, 1)
    assert f"cannot write {tmp_path}/absent/backup" in backup(tmp_path / "absent/backup", 1)
    assert "standard output" in backup("-", 2)
    assert os.listdir(tmp_path) == ["backup"]
