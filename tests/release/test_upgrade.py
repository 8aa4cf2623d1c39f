"""The upgrade of a store from format 1, and what the first release does with it afterwards."""

import signal

import pytest
from support.cli import Cli
from support.clients import refused, thread_of
from support.disk import read_files
from support.stock import contents, stock

import threadd
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon

TOO_NEW = f"has format {FORMAT_VERSION}, and this threadd reads up to 1; upgrade threadd"


@pytest.mark.parametrize("point", ["before_checkpoint", "after_checkpoint"])
def test_an_interrupted_upgrade_can_be_repeated(first_release, tmp_path, point):
    with Daemon(tmp_path, env=first_release.env) as daemon, daemon.connect() as db:
        stock(db)
        before = contents(db)
        daemon.kill()
        daemon.env = {"THREADD_DIE_AT": point}
        with pytest.raises(threadd.Unavailable):
            daemon.start()
        assert daemon.wait() == -signal.SIGKILL

        daemon.env = first_release.env
        if point == "before_checkpoint":
            daemon.start()
            db.state["written"] = "by the first release, beside an unused log"
            before = contents(db)
            daemon.stop()
        else:
            with refused("UNAVAILABLE", TOO_NEW):
                daemon.start()

        daemon.env = {}
        daemon.start()
        assert contents(db) == before
        assert (db.verify(), db.stats().format_version) == ([], FORMAT_VERSION)


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
@pytest.mark.parametrize("kind", ["lmdb", "json", "postgres"])
def test_the_first_release_refuses_an_upgraded_store(first_release, daemon_on, kind, end):
    daemon = daemon_on(kind)
    daemon.env = first_release.env
    with daemon, daemon.connect() as db:
        thread_of(db, "old", id="old")
        daemon.env = {}
        daemon.restart()
        thread_of(db, "new", id="new")
        end(daemon)
        before = stores_in(daemon.home)
        daemon.env = first_release.env
        with refused("UNAVAILABLE", TOO_NEW):
            daemon.start()
        is_untouched = stores_in(daemon.home) == before
        assert is_untouched
        daemon.env = {}
        daemon.start()
        assert sorted(info.id for info in db.list()) == ["new", "old"]


def stores_in(home):
    return [read_files(file.parent) for file in home.rglob("data.mdb")]


def test_the_first_release_refuses_a_new_backup(first_release, own_daemon, tmp_path):
    with own_daemon.connect() as db:
        db.backup(tmp_path / "backup")
    cli = Cli(tmp_path / "home")
    failed = cli.piped("restore", tmp_path / "backup", env=first_release.env, status=1)
    assert "was made by a newer threadd" in failed.err


def test_a_turn_that_is_read_better_today_can_still_be_sent_again(first_release, tmp_path):
    def item(**more):
        call = {"type": "computer_call", "call_id": "c", "actions": [{"type": "wait"}], **more}
        return threadd.Turn.new(call, format="openai-responses", id="once")

    with Daemon(tmp_path, env=first_release.env) as daemon, daemon.connect() as db:
        chat = db.create()
        chat.append(item())
        daemon.env = {}
        daemon.restart()
        assert chat.append(item()).added == 0
        with refused("TURN_ID_REUSED"):
            chat.append(item(status="other"))
