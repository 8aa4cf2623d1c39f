"""Backup, restore and compact with a database."""

from support.cli import Cli
from support.clients import said, texts, thread_of
from support.erased import check_erased, new_secret, traces
from support.postgres import sql
from support.stock import contents, stock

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
