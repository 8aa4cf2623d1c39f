"""`erase`, `export --user` and `namespaces`."""

import pytest
from support.cli import Cli

from threadd.testing import Daemon


@pytest.fixture
def ann(db):
    db.create("hers", user="ann", app="desk", tags=["vip"])
    db.create("nobody's")
    (shop := db.user("ann", app="shop")).state["size"] = 38
    shop.records.put("memory", b"tea")
    shop.put_artifact(b"passport", name="scan")
    return shop


def ids(db):
    return sorted(info.id for info in db.list())


def test_what_erase_deletes_is_what_export_saves(cli, db, ann, tmp_path):
    cli("export", "--user", "ann", "-o", archive := tmp_path / "ann.jsonl")
    amounts = "1 thread, 1 state key, 1 record and 1 artifact"
    rehearsed = cli("erase", "ann", "--dry-run")
    assert (f"Would delete {amounts} of user 'ann'" in rehearsed.err, len(rehearsed.rows)) == (
        True,
        1,
    )
    assert "pass --yes" in cli("erase", "ann", status=2).err
    assert ids(db) == ["hers", "nobody's"]
    assert f"Erased {amounts}." in cli("erase", "ann", "--yes").err
    assert (ids(db), ann.state.read()) == (["nobody's"], {})
    assert "has no data" in cli("erase", "ann").err
    cli("import", archive)
    assert (ids(db), ann.state["size"]) == (["hers", "nobody's"], 38)
    assert (ann.records.get("memory").value, len(list(ann.artifacts()))) == (b"tea", 1)


def test_another_filter_or_format_exports_only_threads(cli, ann):
    assert "memory" not in cli("export", "--user", "ann", "--tag", "vip").out
    assert "Only an archive" in cli("export", "--user", "ann", "--format", "markdown").err


@pytest.mark.slow
def test_erase_asks_on_a_terminal(cli, db, ann):
    cli.terminal("erase", "ann", typed="n\n", status=1)
    assert "1 state key" in cli.terminal("erase", "ann", "--app", "shop", typed="y\n").plain
    assert (ids(db), ann.state.read()) == (["hers", "nobody's"], {})


@pytest.mark.parametrize("command", [("erase", ""), ("rm", "--erase", "--user", "")])
def test_an_empty_user_is_refused(cli, db, ann, command):
    for flag in ("--yes", "--dry-run"):
        assert "the user is empty" in cli(*command, flag, status=2).err
    assert ids(db) == ["hers", "nobody's"]


def test_a_dry_run_erases_nothing_on_a_daemon_of_the_first_release(first_release):
    with Daemon(env=first_release.env) as old, old.connect() as db:
        db.create("hers", user="ann")
        cli = Cli(old.home)
        for command in (("erase", "ann", "--dry-run"), ("export", "--user", "ann")):
            assert "older than this client" in cli(*command, status=1).err
        assert ids(db) == ["hers"]


def test_namespaces_are_listed_with_counts(cli, namespace, ann):
    assert [namespace, "2", "0", "1", "1", "1", "1"] in cli("namespaces").rows
    assert namespace in [each.get("name") for each in cli("namespaces", "--json").objects]
