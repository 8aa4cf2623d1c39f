"""Each row of the shared data's README."""

import json

import pytest
from support.importing import counts, run_import, texts, threads, turns

from threadd import v1

LONG = "258c7280-ae70-4798-800f-63464d01a85d"


def found(db, query):
    return len(list(db.search(query, limit=0)))


def only(db):
    [thread] = threads(db).values()
    return thread


def tokens(thread):
    return thread.usage.input_tokens, thread.usage.cache_read_tokens, thread.usage.output_tokens


@pytest.mark.slow
def test_airline(db, shared_data):
    assert counts(run_import(db, shared_data / "openai-chat/airline.jsonl")) == (200, 0, 0, 5308)
    assert sum(thread.turn_count for thread in threads(db).values()) == 5308
    assert found(db, "mia_li_3668") == 4
    calls = [
        [p.tool_call.id for turn in turns(db, id) for p in turn.parts if p.HasField("tool_call")]
        for id in threads(db)
    ]
    assert sum(len(set(ids)) < len(ids) for ids in calls) == 49


def test_claude_code(db, shared_data):
    assert counts(run_import(db, shared_data / "claude-code"))[0] == 8
    held = threads(db)
    parents = [t.metadata["parent_thread"] for t in held.values() if "parent_thread" in t.metadata]
    assert len(parents) == 4
    assert set(parents) <= held.keys()
    for id, expected in {
        LONG: (1863, 493, 38_899),
        "8463c716-a2ea-4c14-9efa-87158ebd9f20": (1593, 458, 40_320),
    }.items():
        assert (held[id].turn_count, held[id].message_count, tokens(held[id])[2]) == expected

    stored = turns(db, LONG)
    assert [stored[line - 1].role for line in (497, 603)] == ["user", "user"]
    source = (shared_data / "claude-code" / f"{LONG}.jsonl").read_bytes()
    assert b"".join(turn.native.data + b"\n" for turn in stored) == source
    [boundary] = [turn for turn in stored if turn.HasField("replaces")]
    assert (boundary.replaces.first, boundary.replaces.last) == (1, boundary.seq - 1)
    opening = db.thread(LONG).context("anthropic")["messages"][0]
    assert "This session is being continued" in json.dumps(opening)


def test_codex(db, shared_data):
    assert counts(run_import(db, shared_data / "codex")) == (1, 0, 0, 55)
    assert tokens(only(db)) == (3828, 22_912, 408)
    assert only(db).first_message.startswith("add myapp directory")


def test_chatgpt_browsing(db, shared_data):
    assert counts(run_import(db, shared_data / "chatgpt/browsing.json"))[0] == len(threads(db)) == 2


def test_chatgpt_branches(db, shared_data):
    path = shared_data / "chatgpt/branches.json"
    [source] = json.loads(path.read_bytes())
    messages = sum(1 for node in source["mapping"].values() if node["message"])
    assert counts(run_import(db, path)) == (3, 0, 0, messages)
    held = threads(db).values()
    assert [t.id for t in held if not t.HasField("lineage")] == [source["conversation_id"]]
    assert sum(thread.turn_count - thread.lineage.at for thread in held) == messages


def test_sharegpt(db, shared_data):
    assert counts(run_import(db, shared_data / "sharegpt")) == (60, 0, 0, 378)
    assert (found(db, "发票"), found(db, "密码")) == (2, 4)


def test_rough_claude_code(db, shared_data):
    report = run_import(db, shared_data / "cases/claude-code-rough.jsonl")
    assert [(n.kind, n.line) for n in report.notices] == [("skipped", 5), ("unfinished", 9)]
    thread = only(db)
    assert (thread.message_count, thread.usage.output_tokens) == (5, 42)
    stored = turns(db, thread.id)
    assert (stored[4].role, stored[4].native.data) == ("event", stored[0].native.data)
    assert b"\\ud83d" in stored[3].native.data
    assert stored[3].parts[0].tool_result.text.endswith("\ufffd")


def test_slim_chatgpt(db, shared_data):
    [notice] = run_import(db, shared_data / "cases/chatgpt-slim.json").notices
    assert "slim-2" in notice.cause
    held = threads(db)
    assert held.keys() == {"slim-1", "slim-3"}
    assert held["slim-1"].first_message == "How long should this dough rise?"
    assert held["slim-1"].model == "gpt-test"


def test_newer_codex(db, shared_data):
    run_import(db, shared_data / "cases/codex-newer.jsonl")
    thread = only(db)
    assert (thread.first_message, tokens(thread)) == ("Plot the spring tides.", (300, 600, 40))
    assert texts(db, thread.id).count("Plot the spring tides.") == 1


def test_claude_ai(db, shared_data):
    run_import(db, shared_data / "cases/claude-ai.json")
    assert (only(db).message_count, found(db, "ninety"), found(db, "months")) == (2, 1, 1)


def test_anthropic(db, shared_data):
    assert counts(run_import(db, shared_data / "cases/anthropic.json")) == (1, 0, 0, 5)
    messages = db.thread(only(db).id).context("openai-chat")["messages"]
    assert [message["role"] for message in messages].count("tool") == 2
    assert "9007199254740993" in messages[2]["tool_calls"][1]["function"]["arguments"]


def test_kodelet(db, shared_data):
    run_import(db, shared_data / "cases/kodelet.json")
    thread = only(db)
    window = {"context_window": 609, "max_context_window": 200_000}
    assert thread.usage == v1.Usage(
        input_tokens=420,
        output_tokens=61,
        cache_read_tokens=128,
        input_cost=0.00126,
        output_cost=0.000915,
        cache_read_cost=3.84e-05,
        **window,
    )
    assert (thread.lineage.depth, thread.lineage.initiator.tool_name) == (2, "branch")
    assert thread.created_at.ToJsonString() == "2026-01-10T08:00:00.123456789Z"
    assert db.thread(thread.id).state["codex_responses_window_generation"] == 3
    first, second = (part.tool_result for part in turns(db, thread.id)[2].parts)
    assert (first.structured, json.loads(second.structured)["error"]) == ("", "station offline")

    fork = db.call(v1.CreateForkRequest(source_id=thread.id)).thread
    assert (fork.lineage.depth, fork.usage) == (3, v1.Usage(**window))
    assert "runner_id" in thread.metadata
    assert "runner_id" not in f"{fork.metadata} {dict(db.thread(fork.id).state)}"


def test_ore(db, shared_data):
    delta, cut = run_import(db, shared_data / "cases/ore").notices
    assert (delta.kind, delta.file[-9:], cut.kind, cut.file[-9:]) == (
        *("skipped", "0002.json"),
        *("skipped", "0003.json"),
    )
    assert db.get_by("slack.thread_ts", "1777636800.000100").id == only(db).id
    assert only(db).id.endswith("0001")


@pytest.mark.slow
def test_a_second_import_of_everything_adds_nothing(db, shared_data):
    planned = run_import(db, shared_data, dry_run=True)
    first = run_import(db, shared_data)
    assert (planned.added, planned.turns_added) == (first.added, first.turns_added)
    before = threads(db)
    again = run_import(db, shared_data)
    assert (again.added, again.updated, again.turns_added) == (0, 0, 0)
    assert again.unchanged == first.added == len(before)
    assert threads(db) == before
