"""`fork`, `tree` and `diff`."""

import pytest

from threadd import v1


@pytest.fixture
def root(cli, db):
    chat = db.create("root", metadata={"keep": "1", "secret": "2"})
    for number in (1, 2, 3):
        cli("append", "root", f"text {number}", "--id", f"t{number}")
    return chat


@pytest.mark.parametrize(("at", "length"), [([], 3), (["--at=0"], 0), (["--at=t2"], 2)])
def test_fork_points(cli, root, at, length):
    (made,) = cli("fork", root.info().fingerprint, *at, "--drop", "secret", "--json").objects
    assert (made["turn_count"], made["lineage"]["source_id"]) == (length, "root")
    assert made["metadata"] == {"keep": "1"}


def test_a_fork_point_must_exist(cli, db, root):
    assert "past the end" in cli("fork", "root", "--at", 4, status=1).err
    assert "negative" in cli("fork", "root", "--at", -1, status=2).err
    assert len(list(db.list())) == 1


def test_tree(cli, db, root):
    for source, made, at in (("root", "a", 2), ("a", "b", 1), ("root", "c", 3)):
        assert cli("fork", source, "--id", made, "--at", at).out == f"{made}\n"
    cli("edit", "c", "--title", "Other")
    cli("rm", "a")
    assert [row[1:] for row in cli("tree", "b").rows] == [
        ["root", "-", "0", "0", "3", "text 1"],
        ["a", "root", "1", "2", "0", "(deleted)"],
        ["b", "a", "2", "1", "1", "text 1"],
        ["c", "root", "1", "3", "3", "Other"],
    ]
    short = {thread.id: thread.fingerprint for thread in db.list()}
    assert cli.terminal("tree", "b").plain.splitlines() == [
        f"{short['root']}  root  3 turns  text 1",
        "├─ (deleted)  a  at 2",
        f"│  └─ {short['b']} * b  at 1, 1 turn  text 1",
        f"└─ {short['c']}  c  at 3, 3 turns  Other",
    ]


@pytest.mark.slow
def test_a_tree_deeper_than_pythons_stack_stays_on_the_screen(cli, db):
    db.create("0")
    db.batch(v1.CreateForkRequest(source_id=str(n), id=str(n + 1)) for n in range(1100))
    lines = cli.terminal("tree", "0").plain.splitlines()
    assert len(lines) == 1101
    assert f"[1100] {db.thread('1100').info().fingerprint}" in lines[-1]


def test_diff(cli, root):
    cli("fork", "root", "--at", 1, "--id", "retry")
    cli("append", "retry", "detour")
    shown = cli("diff", "root", "retry")
    assert shown.lines[0] == "1 turn shared"
    texts = [line for line in shown.lines if line[1:].startswith("   ")]
    assert texts == ["-   text 2", "-   text 3", "+   detour"]
    assert cli("diff", "retry").out == shown.out
    assert cli("diff", "retry", "--stat").lines == shown.lines[:3]
    (parted,) = cli("diff", "retry", "--json").objects
    assert (parted["shared"], parted["left"]["last"], parted["right"]["last"]) == (1, 3, 2)
    assert "not a fork" in cli("diff", "root", status=1).err
    root.delete()
    assert "lost its source" in cli("diff", "retry", status=1).err
