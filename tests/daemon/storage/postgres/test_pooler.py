"""Behind PgBouncer. The fleet's other tests run through it too: see conftest.py."""

import pytest
from support.cli import Cli
from support.clients import said, texts, thread_of
from support.postgres import sql
from support.postgres_pooler import PgBouncer
from support.stock import contents, stock

from threadd.testing import Daemon

SETTINGS = "select name from pg_settings where source = 'session'"


def test_one_connection_is_direct_and_the_others_leave_nothing_in_a_session(
    postgres_server, pooler, tmp_path
):
    url, backup = postgres_server.fresh_database(), tmp_path / "backup"
    with Daemon() as laptop, laptop.connect() as db:
        stock(db)
        expected = contents(db)
        db.backup(backup)
    Cli(tmp_path / "home")("restore", backup, "--store", pooler.url(url))
    flags = pooler.flags(f"{url}&application_name=direct")
    with Daemon(tmp_path / "home", flags) as daemon, daemon.connect() as db, db.watch():
        db.compact()
        assert (contents(db), db.verify()) == (expected, [])
        direct = "select count(*) from pg_stat_activity where application_name = 'direct'"
        assert sql(url, direct) == [(1,)]
    left = (
        f"{SETTINGS} and name <> 'application_name' union select name from pg_prepared_statements"
    )
    for _ in range(8):
        assert sql(pooler.url(url), left) == []


def test_a_pooler_in_session_mode_needs_no_direct_connection(postgres_server):
    with (
        PgBouncer(postgres_server, daemons=5, mode="session") as pooler,
        Daemon(flags=["--store", pooler.url(postgres_server.fresh_database())]) as daemon,
        daemon.connect() as db,
    ):
        chat = thread_of(db, "old")
        with chat.watch(timeout=60) as watch:
            chat.append(said("new"))
            assert texts(next(watch).turns) == ["new"]


def test_commits_are_durable_though_the_default_is_not(postgres_server, pooler):
    url = postgres_server.fresh_database()
    [(name,)] = sql(url, "select current_database()")
    sql(url, f"alter database {name} set synchronous_commit = off")
    with Daemon(flags=pooler.flags(url)) as daemon, daemon.connect() as db:
        sql(
            url,
            """
            create table seen (setting text);
            create function note() returns trigger language plpgsql as $$ begin
                insert into seen values (current_setting('synchronous_commit'));
                return null;
            end $$;
            create constraint trigger at_commit after insert on threadd.pairs
            initially deferred for each row execute function note()
            """,
        )
        db.create()
    assert sql(url, "select distinct setting from seen") == [("on",)], "DURABLE"


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ("no direct URL", "give --store-direct the URL of the database itself"),
        ("another database", "is not the database of --store"),
        ("serializable", "set default_transaction_isolation = 'read committed'"),
    ],
)
def test_a_setup_that_cannot_work_is_refused(postgres_server, pooler, tmp_path, mistake, advice):
    url = postgres_server.fresh_database()
    flags = pooler.flags(url)
    if mistake == "no direct URL":
        del flags[2:]
    elif mistake == "another database":
        flags[-1] = postgres_server.url()
    else:
        [(name,)] = sql(url, "select current_database()")
        sql(url, f"alter database {name} set default_transaction_isolation = serializable")
    assert advice in Cli(tmp_path)("serve", *flags, status=1).err
