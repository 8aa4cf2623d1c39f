"""Starting on a database, and what is said when that fails."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import Cli
from support.clients import texts, thread_of
from support.postgres import sql

import threadd
from threadd.daemon.storage.postgres import schema
from threadd.daemon.storage.postgres.address import Address
from threadd.testing import Daemon

PASSWORD = "hunter2"


def test_racing_first_starts_make_one_store(postgres_server):
    address = Address.parse(postgres_server.fresh_database())
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(schema.prepare, [address] * 6))) == 1


def test_a_newer_store_is_refused(postgres_server):
    url = postgres_server.fresh_database()
    schema.prepare(Address.parse(url))
    sql(url, "update threadd.store set format = 99")
    with pytest.raises(threadd.Error, match="has format 99"):
        schema.prepare(Address.parse(url))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (f"postgres://me:{PASSWORD}@db:6432/chats", "postgresql://me@db:6432/chats"),
        (f"postgresql://db/chats?password={PASSWORD}&sslpassword=x", "postgresql://db/chats"),
        (f"postgresql://me:{PASSWORD}@a:1,b:2/c", "postgresql://me@/c?host=a,b&port=1,2"),
    ],
)
def test_the_stores_name_has_no_password(url, name):
    assert Address.parse(url).name == name


@pytest.mark.parametrize("odd", ["a@{}", "{}/a", "a/{}", "{}%zz", "a/?{}", "a {}"])
def test_a_password_that_was_not_escaped_is_not_repeated(odd):
    with pytest.raises(threadd.InvalidInput, match="percent-encoded") as refusal:
        Address.parse(f"postgresql://me:{odd.format(PASSWORD)}@db/chats")
    assert PASSWORD not in str(refusal.value)


def test_a_database_that_is_not_there_is_named(postgres_server, tmp_path):
    url = postgres_server.url("absent").replace("postgres@", f"postgres:{PASSWORD}@")
    said = Cli(tmp_path)("serve", "--store", url, status=1).err
    assert 'database "absent" does not exist' in said
    assert PASSWORD not in said


def test_a_role_that_lacks_a_right_is_told_what_to_do(postgres_server, tmp_path):
    url = postgres_server.fresh_database()
    sql(url, "create role powerless login")
    said = Cli(tmp_path)("serve", "--store", url.replace("postgres@", "powerless@"), status=1).err
    assert "permission denied for database" in said
    assert "connect as the role that owns the schema" in said


def test_a_connection_string_that_is_no_url_is_not_repeated(tmp_path):
    said = Cli(tmp_path)("serve", "--store", f"host=db password={PASSWORD}", status=1).err
    assert "postgresql://" in said
    assert PASSWORD not in said


def test_a_role_that_owns_only_the_schema_is_enough(postgres_server):
    url = postgres_server.fresh_database()
    sql(url, "create role modest login; create schema threadd authorization modest")
    with (
        Daemon(flags=["--store", url.replace("postgres@", f"modest:{PASSWORD}@")]) as daemon,
        daemon.connect() as db,
    ):
        chat = thread_of(db, "hello")
        db.compact()
        assert texts(chat.turns()) == ["hello"]
        assert db.stats().store.startswith("postgresql://modest@")
        assert PASSWORD not in daemon.log + (daemon.home / "last-store").read_text()
