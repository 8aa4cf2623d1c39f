"""CreateFork, Lineage, Tree and Diff."""

import pytest
from support.clients import refused, said, texts, thread_of, wait_until

from threadd import Turn, v1


@pytest.mark.parametrize(("at", "expected"), [(None, "abc"), (0, ""), (2, "ab"), ("a", "a")])
def test_a_fork_begins_with_its_sources_turns(db, at, expected):
    source = db.create()
    source.append(*(Turn.new(said(letter), id=letter) for letter in "abc"))
    fork = source.fork(at)
    assert fork.turns().all() == source.turns().all()[: len(expected)]
    info = fork.info()
    assert (info.turn_count, info.message_count, info.lineage.at) == (len(expected),) * 3
    assert info.first_message == info.title == expected[:1]


def test_a_point_past_the_end_is_refused(db):
    source = thread_of(db, "a")
    with refused("OUT_OF_RANGE", "give at most 1"):
        source.fork(2)
    assert len(db.list().all()) == 1


def test_neither_side_changes_the_other(db):
    source = thread_of(db, "a", "b", "c", state={"k": 1})
    fork = source.fork()
    source.append(said("source"), keep=1)
    source.state["k"] = 2
    fork.append(said("fork"))
    fork.update(title="mine")
    assert (texts(source.turns()), source.info().title) == (["a", "source"], "a"), "ISOLATED"
    source.delete()
    wait_until(lambda: not db.stats().freeing)
    assert (texts(fork.turns()), fork.state["k"]) == (["a", "b", "c", "fork"], 1), "ISOLATED"


def test_turn_ids_are_each_threads_own_after_the_point(db):
    source = db.create()
    source.append(Turn.new(said("a"), id="a"), Turn.new(said("b"), id="b"))
    fork = source.fork(1)
    added = fork.append(Turn.new(said("a"), id="a"), said("x"), Turn.new(said("other"), id="b"))
    assert added.seqs == [1, 2, 3]
    assert (texts(source.turns(start="b")), texts(fork.turns(start="b"))) == (["b"], ["other"])


def test_fields_carry_over_but_not_the_runner_the_lease_or_the_spending(db):
    runner = {"runner_id": "r", "environment_profile": "e"}
    runner["codex_responses_window_generation"] = "1"
    source = db.create(
        title="t",
        cwd="/c",
        tags=["x"],
        metadata={**runner, "named": "n", "kept": "k"},
        state={**runner, "named": "n", "kept": "k"},
    )
    usage = {"input_tokens": 5, "input_cost": 1, "context_window": 7, "max_context_window": 9}
    source.append(Turn.new(said("a"), usage=usage))
    with source.lock():
        for at in (0, 1):
            fork = source.fork(at, drop_keys=["named"], summary="s")
            info = fork.info()
            assert (info.title, info.cwd, info.tags, info.summary) == ("t", "/c", ["x"], "s")
            assert info.metadata == dict(fork.state) == {"kept": "k"}
            assert info.usage == v1.Usage(context_window=7, max_context_window=9)
            assert not info.is_running
    assert dict(fork.fork(0).state) == {"kept": "k"}
    assert source.state["runner_id"] == "r"


def test_a_live_snapshot_takes_unsaved_turns_for_itself(db):
    source = thread_of(db, "saved")
    initiator = v1.Initiator(type="extension_tool", extension_id="e", tool_name="t")
    fork = source.fork(unsaved=[said("unsaved")], initiator=initiator)
    assert (texts(source.turns()), texts(fork.turns())) == (["saved"], ["saved", "unsaved"])
    lineage = fork.info().lineage
    assert (lineage.mode, lineage.at, lineage.initiator) == ("live_snapshot", 1, initiator)
    assert source.fork().info().lineage.mode == "stored_copy"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"mode": "deep"}, "'deep'"), ({"turns": [v1.Turn(role="user")]}, "live_snapshot")],
)
def test_a_bad_mode_is_refused(db, fields, cause):
    with refused("INVALID_INPUT", cause):
        db.call(v1.CreateForkRequest(source_id=db.create().id, **fields))


def test_lineage_outlives_the_source_and_ignores_its_namesake(db):
    root = thread_of(db, "a", id="root")
    root_uid = root.info().uid
    leaf = root.fork(id="middle").fork(id="leaf")
    db.thread("middle").delete()
    root.delete()
    namesake = db.create("root")
    lineage = leaf.info().lineage
    assert (lineage.source_id, lineage.root_id, lineage.depth) == ("middle", "root", 2)
    assert lineage.root_uid == root_uid
    assert [(up.id, up.thread) for up in leaf.lineage()] == [("middle", None), ("root", None)]
    assert [relative.id for relative in namesake.tree()] == ["root"]


def test_the_tree_is_depth_first_from_any_member(db):
    root = thread_of(db, "a", id="root")
    older, younger = root.fork(id="older"), root.fork(id="younger")
    leaf = older.fork(id="leaf")
    older.delete()
    family = ["root", "older", "leaf", "younger"]
    assert [r.id for r in younger.tree()] == [r.id for r in leaf.tree()] == family
    leaf.delete()
    assert [r.id for r in root.tree()] == ["root", "younger"]


def test_diff_finds_where_threads_part(db):
    source = thread_of(db, "a", "b", "c")
    left, right = source.fork(2), source.fork(3)
    left.append(said("x"), said("y"))
    diff = left.diff(right)
    assert diff.shared == 2
    assert (diff.left, diff.right) == (v1.Range(first=3, last=4), v1.Range(first=3, last=3))
    assert (source.diff(right).shared, source.diff(right).left) == (3, None)
    source.append(said("b"), keep=1)
    assert source.diff(right).shared == 1
    assert source.diff(thread_of(db, "a")).shared == 0
