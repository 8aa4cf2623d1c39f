"""The formats with one conversation a record."""

import json

import pytest
from support.importing import chat, jsonl, read, read_one, said, sample


@pytest.mark.parametrize(
    ("format", "roles"),
    [
        ("openai-responses", "system user assistant assistant tool assistant"),
        ("anthropic", "system user assistant tool assistant"),
        ("gemini", "system user assistant tool assistant"),
        ("sharegpt", "system user assistant tool assistant"),
        ("ore", "user assistant tool"),
        ("kodelet", "user assistant tool"),
    ],
)
def test_roles(format, roles):
    assert [turn.role for turn in read_one(sample(format)).turns] == roles.split()


def test_messages_may_be_wrapped_bare_or_one_a_line():
    wrapped = chat("Hi", "Hello")
    ids = [turn.id for turn in read_one(wrapped).turns]
    for shape in (wrapped["messages"], [wrapped["messages"]], jsonl(wrapped["messages"])):
        assert [turn.id for turn in read_one(shape).turns] == ids


def test_fields_beside_the_messages_are_kept():
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    found = read_one(sample("openai-chat")[1] | {"usage": usage, "tools": [1]})
    assert (found.id, found.fields.title, found.fields.model) == ("ticket-7", "Refund", "gpt-test")
    assert (found.usage.input_tokens, found.rest["tools"]) == (9, [1])
    assert {turn.created_at.ToJsonString() for turn in found.turns} == {"2026-02-01T10:00:00Z"}


def test_each_line_has_its_own_format_unless_one_is_named():
    text = jsonl([chat("Hi"), sample("anthropic")])
    assert [c.format for c in read(text)[0]] == ["openai-chat", "anthropic"]
    assert [c.format for c in read(text, "anthropic")[0]] == ["anthropic", "anthropic"]


def test_an_unknown_role_is_an_event():
    found = read_one(
        [{"role": "narrator", "content": "Later."}, {"role": "Human", "content": "Hi"}]
    )
    assert said(found.turns) == [("event", ""), ("user", "Hi")]


def test_a_wrong_message_is_named_and_the_other_conversations_are_read():
    found, [problem] = read(jsonl([chat("a"), chat("b", 5, id="x"), chat("c")]))
    assert [conversation.line for conversation in found] == [1, 3]
    assert problem.line == 2
    assert problem.cause.startswith("conversation 'x': messages[1]: ")


def test_sharegpt_results_answer_their_calls():
    call, result = (turn.parts[0] for turn in read_one(sample("sharegpt")).turns[2:4])
    assert (call.tool_call.name, call.tool_call.arguments) == ("tides", '{"day":0}')
    assert result.tool_result.call_id == call.tool_call.id != ""


def test_claude_ai_prefers_blocks_and_reads_attachments():
    assert said(read_one(sample("claude-ai")).turns) == [
        ("user", "Halve this recipe.|soup.txt:\nFour leeks, crème fraîche."),
        ("assistant", "Two leeks."),
    ]


@pytest.mark.parametrize(
    ("current", "last", "others"),
    [
        ("e", "Not under load.", ["A granny knot."]),
        ("b", "A granny knot.", ["Not under load."]),
        (None, "Not under load.", ["A granny knot."]),
        ("d", "Will it hold?", ["A granny knot.", "Not under load."]),
    ],
)
def test_chatgpt_follows_the_current_node_or_the_newest(current, last, others):
    found = read_one(sample("chatgpt")[0] | {"current_node": current})
    assert (found.turns[0].role, said(found.turns)[-1][1]) == ("event", last)
    assert [said(path)[-1][1] for path in found.branches] == others


def test_chatgpt_tool_use():
    [record] = sample("chatgpt")
    record["mapping"]["c"]["message"]["recipient"] = "python"
    record["mapping"]["d"]["message"]["author"] = {"role": "tool", "name": "python"}
    call, result = (turn.parts[0] for turn in read_one(record).turns[2:4])
    assert (call.tool_call.name, result.tool_result.call_id) == ("python", call.tool_call.id)


def test_chatgpt_parents_in_a_circle_are_reported():
    [record] = sample("chatgpt")
    record["mapping"]["c"]["parent"] = "e"
    assert "circle" in read(record)[1][0].cause


def test_an_ore_file_can_be_put_together_again():
    written = sample("ore") | {"unknown": [1]}
    found = read_one(written)
    turns = [json.loads(turn.native.data) for turn in found.turns]
    assert found.rest | {"turns": turns, "metadata": dict(found.fields.metadata)} == written
    assert found.turns[2].parts[0].tool_result.structured == '{"ends":720}'


def test_ore_keeps_an_unknown_kind_and_refuses_a_delta():
    written = sample("ore")
    written["turns"][0]["artifacts"][0]["kind"] = "poll"
    assert read_one(written).turns[0].parts[0].data.kind == "poll"
    written["turns"][0]["artifacts"][0]["kind"] = "text_delta"
    assert "text_delta" in read(written)[1][0].cause


def test_a_kodelet_record_can_be_put_together_again():
    written = sample("kodelet")
    written["metadata"] |= {"temp:x": 1, "conversation_fork": {"source_conversation_id": "a"}}
    found = read_one(written)
    result = found.turns[2].parts[0].tool_result
    assert found.state == {"retries": 2}
    assert written == found.rest | {
        "rawMessages": [json.loads(turn.native.data) for turn in found.turns],
        "metadata": found.rest["metadata"] | found.state | dict(found.fields.metadata),
        "toolResults": found.rest["toolResults"] | {result.call_id: json.loads(result.structured)},
    }


def test_kodelet_flattens_responses_items():
    stored = [
        {"type": "message", "role": "user", "content": "Hi"},
        {"type": "reasoning", "role": "assistant", "content": "A greeting."},
    ]
    turns = read_one({"id": "k", "provider": "openai", "rawMessages": stored}).turns
    assert turns[1].parts[0].reasoning.text == "A greeting."
    assert [turn.native.format for turn in turns] == ["openai-responses", "kodelet"]
    assert [json.loads(turn.native.data) for turn in turns] == stored
