"""Claude Code and Codex."""

import pytest
from support.importing import SAMPLE, SESSION, jsonl, read, read_one, said, sample

from threadd.formats.files import Origin


def spent(conversation):
    names = ("input_tokens", "cache_read_tokens", "output_tokens")
    return [sum(getattr(turn.usage, name) for turn in conversation.turns) for name in names]


def user_line(content, **more):
    return {"type": "user", "sessionId": "s", "message": {"content": content}} | more


@pytest.mark.parametrize("format", ["claude-code", "codex"])
def test_each_line_is_a_turn_with_its_bytes(format):
    data = SAMPLE[format].read_bytes()
    lines = data.splitlines()
    turns = read_one(data + lines[2] + b"\n").turns
    assert [turn.native.data for turn in turns] == [*lines, lines[2]]
    assert {turn.native.format for turn in turns} == {format}


def test_a_claude_code_session():
    session = read_one(SAMPLE["claude-code"].read_bytes())
    fields = session.fields
    assert (session.id, fields.title, fields.cwd) == (SESSION, "Shuttle jam", "/srv/loom")
    assert (fields.model, dict(fields.metadata)) == ("claude-test", {"git_branch": "main"})
    assert [turn.id for turn in session.turns if turn.injected] == ["r1", "r7"]
    assert session.turns[6].replaces.last_id == "r5"
    assert spent(session) == [10, 140, 27]


def test_the_last_line_of_a_reply_counts_even_if_it_is_lower():
    records = sample("claude-code")
    records[3]["message"]["usage"]["output_tokens"] = 99
    assert spent(read_one(jsonl(records)))[2] == 27


def test_a_subagent_has_its_own_id():
    agent = read_one(jsonl([user_line("Look.", uuid="u", isSidechain=True, agentId="a1")]))
    assert (agent.id, agent.fields.metadata["parent_thread"]) == ("s/subagents/agent-a1", "s")


def test_a_session_without_a_message_yet_is_named_by_its_file():
    origin = Origin(f"projects/loom/{SESSION}.jsonl")
    assert read_one(jsonl(sample("claude-code")[:1]), origin=origin).id == SESSION


def test_a_resumed_session_is_not_the_one_it_copies():
    assert read_one(jsonl([*sample("claude-code"), user_line("More.")])).id == "s"


def test_what_the_user_typed_comes_before_an_editors_remark():
    blocks = [{"type": "text", "text": t} for t in ("<ide_opened_file>a</ide_opened_file>", "Fix.")]
    [turn] = read_one(jsonl([user_line(blocks)])).turns
    assert (turn.parts[0].text, len(turn.parts), turn.injected) == ("Fix.", 2, False)


def test_a_line_that_is_not_understood_is_reported_and_kept():
    [session], problems = read(jsonl([user_line(5), user_line("Hi.", timestamp="noon")]))
    assert said(session.turns) == [("event", ""), ("user", "Hi.")]
    assert [problem.line for problem in problems] == [1, 2]
    assert "content is a number" in problems[0].cause


def test_a_codex_rollout():
    rollout = read_one(SAMPLE["codex"].read_bytes())
    assert (rollout.fields.cwd, rollout.fields.model) == ("/srv/hive", "gpt-test")
    roles = [(turn.role, turn.injected) for turn in rollout.turns if turn.role != "event"]
    assert roles[:2] == [("user", True), ("user", False)]
    assert [role for role, _ in roles[2:]] == ["assistant", "tool", "assistant"]
    assert spent(rollout) == [110, 140, 15]


def test_codex_totals_that_start_again_are_added():
    records = sample("codex")
    assert spent(read_one(jsonl([*records, records[7]]))) == [170, 180, 24]


def test_an_older_codex_file_has_a_header_and_bare_items():
    items = [record["payload"] for record in sample("codex") if record["type"] == "response_item"]
    header = {"id": "old", "timestamp": "2025-06-01T00:00:00Z", "instructions": None}
    rollout = read_one(jsonl([header, {"record_type": "state"}, *items]))
    assert (rollout.format, rollout.id, rollout.fields.cwd) == ("codex", "old", "/srv/hive")
    assert [turn.role for turn in rollout.turns[:4]] == ["event", "event", "user", "user"]
