"""`ls`."""

from datetime import UTC, datetime, timedelta

import pytest

from threadd.apps.cli.layout import cells


@pytest.fixture
def threads(db):
    def days_ago(days):
        return datetime.now(UTC) - timedelta(days)

    old = {"provider": "openai", "cwd": "/w/tides", "tags": ["x", "y"], "archived": True}
    db.create("old", created_at=days_ago(30), updated_at=days_ago(20), **old)
    mid = {"app": "shop", "user": "ann", "tags": ["x"], "metadata": {"k": "v"}}
    db.create("mid", created_at=days_ago(10), updated_at=days_ago(3), **mid)
    busy = db.create("busy", created_at=days_ago(40), cwd="/w/bread")
    busy.append({"role": "user", "content": "Spring tides"})


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", "busy mid old"),
        ("--reverse", "old mid busy"),
        ("--sort created", "mid old busy"),
        ("--sort messages --limit 1", "busy"),
        ("--offset 1 --limit 1", "mid"),
        ("--since 7d", "busy mid"),
        ("--before 1w", "old"),
        ("--created-since 35d --created-before 2w", "old"),
        ("--provider openai", "old"),
        ("--cwd /w/bread", "busy"),
        ("--app shop --user ann", "mid"),
        ("--user=", "busy old"),
        ("--tag x --tag y", "old"),
        ("--meta k=v", "mid"),
        ("--archived", "old"),
        ("--no-archived", "busy mid"),
        ("--contains TIDES", "busy old"),
        ("--cwd-contains tides", "old"),
        ("--tag none", ""),
    ],
)
def test_filters_and_orders(cli, threads, flags, ids):
    assert [row[1] for row in cli("ls", *flags.split()).rows] == ids.split()


def test_count_and_directories(cli, threads):
    assert cli("ls", "--count", "--tag", "x").out == "2\n"
    assert cli("ls", "--cwds").lines == ["/w/bread", "/w/tides"]


def test_it_says_when_there_are_more(cli, db):
    for _ in range(51):
        db.create()
    result = cli("ls")
    assert (len(result.lines), "--limit 0" in result.err) == (50, True)
    for limit in (0, 51):
        result = cli("ls", "--limit", limit, "--json")
        assert (len(result.objects), result.err) == (51, "")


def test_a_pipe_gets_bare_fields(cli, db):
    at = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    info = db.create("a", title="T", cwd="/w", created_at=at).info()
    assert cli("ls").rows == [[info.fingerprint, "a", "2026-03-01T09:30:00Z", "0", "/w", "T"]]


@pytest.mark.parametrize("columns", [60, 120])
def test_a_terminal_gets_a_table_that_fits(cli, db, columns):
    chat = db.create(title="发票" * 80, cwd="/very/long" * 20 + "/end")
    heading, row = cli.terminal("ls", columns=columns).plain.splitlines()
    assert heading.startswith("THREAD")
    assert row.startswith(chat.info().fingerprint)
    assert columns - 2 <= cells(row) <= columns
    assert ("/end" in row) == (columns == 120)


def test_subagents_fold_into_their_parent(cli, db):
    for name, parent in [("main", ""), ("a", "main"), ("b", "a"), ("orphan", "gone"), ("c", "")]:
        db.create(name, metadata={"parent_thread": parent} if parent else {}, title=f"{name}!")
    rows = cli("ls", "--fold").rows
    assert [(row[1], row[-1]) for row in rows] == [("c", "0"), ("orphan", "0"), ("main", "2")]
    [last] = cli("ls", "--fold", "--offset", 2, "--json").objects
    assert (last["thread"]["id"], last["subagents"]) == ("main", ["b", "a"])
    assert "more than 2" in cli("ls", "--fold", "--limit", 2).err
    assert cli("ls", "--fold", "--count").lines == ["3"]
    assert [row[1] for row in cli("ls", "--fold", "--contains", "b!").rows] == ["b"]
    heading, *_, main = cli.terminal("ls", "--fold").plain.splitlines()
    assert (heading.split()[-1], main.split()[-2:]) == ("SUBAGENTS", ["main!", "2"])
