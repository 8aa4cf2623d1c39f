"""`rm`."""

import pytest
from support.cli import Cli

from threadd.apps.cli.commands import rm
from threadd.testing import Daemon


@pytest.fixture
def left(db):
    db.create("a", user="ann", app="shop", tags=["old"])
    db.create("b", user="ann", app="bank", tags=["old"])
    db.create("c", user="bob")
    return lambda: "".join(sorted(thread.id for thread in db.list()))


def test_by_id_and_fingerprint(cli, db, left):
    assert "Deleted 2 threads" in cli("rm", "a", "a", db.thread("b").info().fingerprint).err
    assert left() == "c"


@pytest.mark.parametrize(
    ("args", "status"),
    [
        ("a nope", 1),
        ("", 2),
        ("--yes", 2),
        ("--contains= --yes", 2),
        ("--contains= --tag old --yes", 2),
        ("--app= --yes", 2),
        ("a --tag old", 2),
        ("--tag old", 2),
        ("--erase --yes", 2),
        ("--erase --user ann", 2),
        ("--erase --user ann --tag old --yes", 2),
        ("--erase --user ann --dry-run", 0),
        ("a --dry-run", 0),
    ],
)
def test_when_in_doubt_nothing_is_deleted(cli, left, args, status):
    cli("rm", *args.split(), status=status)
    assert left() == "abc"


def test_by_filter(cli, left, monkeypatch):
    monkeypatch.setattr(rm, "BATCH", 1)
    assert [row[1] for row in cli("rm", "--tag", "old", "--dry-run").rows] == ["b", "a"]
    assert left() == "abc"
    assert [gone["id"] for gone in cli("rm", "--tag", "old", "-y", "--json").objects] == ["b", "a"]
    assert left() == "c"


def test_a_terminal_is_asked(cli, left):
    assert "Delete 2 threads?" in cli.terminal("rm", "--tag", "old", typed="\n", status=1).plain
    assert left() == "abc"
    cli.terminal("rm", "--tag", "old", typed="y\n")
    assert left() == "c"


def test_a_leased_thread_needs_force(cli, db, left):
    db.thread("a").lock(holder="bot")
    assert "leased to 'bot'; --force" in cli("rm", "a", "b", status=1).err
    assert left() == "ac", "FENCED"
    cli("rm", "a", "--force")
    assert left() == "c"


def test_erase(cli, db, left):
    for app in ("shop", "bank"):
        db.user("ann", app=app).state["k"] = 1
    erased = cli("rm", "--erase", "--user", "ann", "--app", "shop", "--yes", "--json")
    assert erased.objects == [{"threads": 1, "state_keys": 1, "artifacts": 0, "records": 0}]
    assert left() == "bc"
    cli("rm", "--erase", "--user", "ann", "--yes")
    assert (left(), dict(db.user("ann", app="bank").state)) == ("c", {})


@pytest.mark.slow
def test_a_filter_that_the_daemon_would_ignore_deletes_nothing(first_release, tmp_path):
    with Daemon(tmp_path, env=first_release.env) as daemon, daemon.connect() as db:
        db.create("a", tags=["old"])
        cli = Cli(daemon.home)
        for flag in ("--waiting", "--no-waiting", "--annotated=rating", "--annotation=rating=1"):
            assert "does not know this filter" in cli("rm", flag, "--yes", status=1).err
        assert "Deleted 1 thread" in cli("rm", "--tag", "old", "--yes").err


def test_by_a_filter_that_the_first_release_lacked(cli, db, left):
    db.thread("a").enqueue({"role": "user", "content": "Hello"})
    cli("rm", "--no-waiting", "--yes")
    assert left() == "a"
