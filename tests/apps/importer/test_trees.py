"""The trees of ore and claude.ai, in and out."""

import pytest
from support.coding_logs import A, Transcript, context, spent
from support.importing import all_texts, counts, read, read_one, run_import, texts, threads
from support.message_trees import PARENTS, claude_ai_tree, exported, ore_tree, saved


@pytest.mark.parametrize("tree", [ore_tree, claude_ai_tree])
def test_each_branch_is_a_thread_and_the_export_has_them_all(db, tmp_path, tree):
    assert counts(run_import(db, saved(tmp_path, tree()))) == (2, 0, 0, 4)
    assert (texts(db, "tree"), all_texts(db)[0]) == (["q1", "a2", "q2"], ["q1", "a1"])
    assert exported(db, "tree", "native") == tree()
    shuffled = tree(dict(reversed(PARENTS.items())))
    assert counts(run_import(db, saved(tmp_path, shuffled))) == (0, 0, 2, 0)


@pytest.mark.parametrize("tree", [ore_tree, claude_ai_tree])
def test_parents_in_a_circle_are_reported(tree):
    [], [problem] = read(tree({"q1": "a1", "a1": "q1"}))
    assert "circle" in problem.cause


def test_ores_controls_shape_the_context_also_when_they_are_set_later(db, tmp_path):
    chain = {"q1": None, "a1": "q1", "q2": "a1", "a2": "q2", "q3": "a2"}
    run_import(db, saved(tmp_path, ore_tree(chain, "q3")))
    for controls, sent in [
        ({"q2": "stop"}, ["q2", "a2", "q3"]),
        ({"q2": "stop", "a2": "skip"}, ["q2", "q3"]),
        ({}, list(chain)),
    ]:
        run_import(db, saved(tmp_path, ore_tree(chain, "q3", **controls)))
        assert (context(db, "tree"), spent(db), texts(db, "tree")) == (sent, {"tree": 20}, [*chain])


@pytest.mark.parametrize(("prompt", "uncached"), [(100, 10), (7, 7)])
def test_ores_cached_tokens_are_counted_once(prompt, uncached):
    tree = ore_tree({"a1": None}, "a1")
    tree["turns"][0]["artifacts"][1]["data"] |= {"prompt_tokens": prompt, "cache_read_tokens": 90}
    [turn] = read_one(tree).turns
    assert (turn.usage.input_tokens, turn.usage.cache_read_tokens) == (uncached, 90)


def test_a_turn_added_here_joins_ores_tree(db, tmp_path):
    run_import(db, saved(tmp_path, ore_tree()))
    db.thread("tree").append({"role": "assistant", "content": "here"})
    record = exported(db, "tree", "ore")
    added = record["turns"][-1]
    assert (added["id"], added["parent_id"]) == (record["current_tip"], "q2")
    assert added["artifacts"] == [{"kind": "text", "data": {"kind": "text", "content": "here"}}]


def test_any_thread_is_exported_as_ores_tree(db, tmp_path):
    session = Transcript(A)
    start = session.exchange("one")
    session.exchange("undone")
    session.user("two", start)
    session.call("c")
    session.result("c")
    run_import(db, session.save(tmp_path))
    record = exported(db, A, "ore-tree")
    result = {"kind": "tool_result", "tool_call_id": "c", "content": "ok", "is_error": False}
    assert record["turns"][-1]["artifacts"][0]["data"] == result
    run_import(db, saved(tmp_path, record | {"id": "back"}))
    assert context(db, "back") == context(db, A) == ["one", "re one", "two", "c", "c!"]
    assert threads(db)["back"].usage.input_tokens == 300
    assert "current_tip" not in exported(db, A, "ore")
