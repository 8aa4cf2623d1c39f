"""Backup, restore and compact with a database."""

import os

from support.cli import Cli
from support.clients import refused, said, texts, thread_of
from support.erased import check_erased, new_secret, traces
from support.postgres import sql
from support.stock import contents, stock

from threadd import v1
from threadd.testing import Daemon


def test_from_a_laptop_to_a_fleet_and_back(postgres_server, tmp_path):
    backup, url = tmp_path / "backup", postgres_server.fresh_database()
    with Daemon(tmp_path / "laptop") as daemon, daemon.connect() as db:
        stock(db)
        expected = contents(db)
        db.backup(backup)
    for home, store in [(tmp_path / "fleet", url), (tmp_path / "back", "lmdb")]:
        Cli(home)("restore", backup, "--store", store)
        with Daemon(home, ["--store", store]) as daemon, daemon.connect() as db:
            assert contents(db) == expected
            assert list(db.verify()) == []
            db.backup(backup)


def test_compact_erases_from_the_tables_and_from_every_index(
    fleet, here, there, url, postgres_server
):
    [(number,)] = sql(url, "select oid from pg_database where datname = current_database()")
    places = [postgres_server.data / "base" / str(number), *(daemon.home for daemon in fleet)]
    secrets = id, title, turn, state, file = [new_secret() for _ in range(5)]
    kept, chat = thread_of(here, "stays"), here.create(id, title=title)
    chat.append(said(turn))
    chat.state["key"] = state
    chat.put_artifact(file.encode())
    assert there.search(turn).all()
    quiet = there.thread(kept.id).watch()
    sql(url, "analyze")
    sql(url, "checkpoint")
    assert {trace[0] for trace in traces(secrets, *places)} == set(secrets)

    chat.delete()
    here.compact()
    check_erased(secrets, *places[:2])
    assert there.search("stays").all()
    check_erased(secrets, places[2])
    assert texts(kept.turns()) == ["stays"]
    kept.append(said("news"))
    with quiet:
        assert texts(next(quiet).turns) == ["news"], "a watcher on the other daemon goes on"


def test_compact_waits_for_a_backup_on_another_daemon(here, there, url):
    def is_stored():
        return sql(url, f"select 1 from threadd.blobs where sha256 = '\\x{put.sha256}'") != []

    here.records.put("large", os.urandom(30 << 20))
    put = here.create(user="mia").put_artifact(new_secret().encode())
    with here.stream(v1.BackupRequest()) as backup:
        next(page for page in backup if page.data)
        there.erase("mia")
        with there.stream(v1.CompactRequest()) as compact:
            page = next(
                p
                for p in compact
                if "backup on another" in p.progress.stage or p.compacted.bytes_before
            )
            assert not page.HasField("compacted"), "ERASED"
            assert is_stored()
            assert backup.all()[-1].backed_up.damaged_artifacts == 0
            assert compact.all()[-1].HasField("compacted")
    assert not is_stored(), "ERASED"
    here.records.delete("large")


def test_a_stalled_read_on_another_daemon_does_not_keep_deleted_turns(here, there):
    chat = thread_of(here, *["filler " * 150_000] * 30)
    turns = chat.turns()
    chat.delete()
    there.compact()
    assert not there.stats().freeing, "ERASED"
    with refused("HEAD_MOVED"):
        turns.all()
