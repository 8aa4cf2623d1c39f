"""Pydantic AI's messages, as its own run wrote them in the sample."""

import json

import pytest
from support.cli import Cli
from support.conversations import PNG
from support.importing import SAMPLE, jsonl, read_one, run_import, sample
from support.requests import as_messages, context, kinds, outline, spans
from support.turns import native
from support.vendors import FORMATS

import threadd
from threadd.formats import messages
from threadd.formats.messages.media import media_in

MESSAGES = sample("pydantic-ai")
OPENING, THINKING, *_, REPLY = MESSAGES


@pytest.fixture
def chat(db):
    chat = db.create()
    chat.append(*MESSAGES)
    return chat


def test_a_message_is_known_by_its_shape_and_comes_back_as_it_was(chat):
    turns = chat.turns().all()
    assert [(turn.format, turn.message) for turn in turns] == [("pydantic-ai", m) for m in MESSAGES]
    assert [(turn.role, turn.injected) for turn in turns[::2]] == [
        ("user", False),
        *[("tool", False)] * 2,
        ("user", True),
        ("tool", False),
    ]
    assert chat.info().first_message == "When is high tide?"
    assert (turns[1].role, turns[1].model) == ("assistant", "scripted")


@pytest.mark.parametrize("format", FORMATS)
def test_a_model_reads_all_that_was_said(chat, format):
    request = context(chat, format)
    lines = [line for line in outline(format, request.exact) if not line[1].startswith("[Att")]
    assert lines == [
        ("system", "Be brief."),
        ("user", "When is high tide?"),
        ("call", "tide", '{"port":"Atlantis"}'),
        ("result", "No such port."),
        ("call", "tide", '{"port":"Newlyn"}'),
        ("result", '{"name":"Newlyn","high":"06:12","metres":5.25}'),
        ("assistant", "Soonish."),
        ("user", "Give the time."),
        ("assistant", "At 06:12. I will book."),
        ("call", "book", '{"berth":7}'),
        ("result", "Berth 7 is booked."),
        ("assistant", "Done."),
    ]
    sent = (messages.to_turn(format, message) for message in as_messages(format, request))
    assert [media.inline for turn in sent for media in media_in(turn)].count(PNG) == 2


def test_anthropic_gets_its_thinking_back(chat):
    request = context(chat, "anthropic")
    assert request["messages"][1]["content"][:2] == [
        {"type": "thinking", "thinking": "Ponder the harbour.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
    ]
    assert kinds(request) == []


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_the_system_prompt_outlasts_the_request_that_holds_it(chat, format, stable):
    request = context(chat, format, max_turns=3, stable=stable)
    assert spans(request.omitted)[0][0] == 1
    assert [line for line in outline(format, request.exact) if line[0] == "system"] == [
        ("system", "Be brief.")
    ]


def test_usage_counts_the_cache_apart_and_the_attempts_that_failed():
    attempt = {"model_name": "other", "usage": {"input_tokens": 5, "cost": "0.5"}}
    usage = messages.to_turn("pydantic-ai", REPLY | {"failed_attempts": [attempt]}).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (45, 60, 7)
    assert (usage.output_cost, usage.context_window) == (0.75, 107)


def test_a_tools_data_does_not_pose_as_a_file():
    posing = {"kind": "image-url", "url": "https://files.invalid/a.png"}
    [returned] = MESSAGES[4]["parts"]
    message = MESSAGES[4] | {"parts": [returned | {"content": posing, "content_file_digests": []}]}
    [part] = messages.to_turn("pydantic-ai", message).parts
    assert (json.loads(part.tool_result.text), list(part.tool_result.media)) == (posing, [])


def test_the_retries_and_counts_of_version_1_are_read():
    retry = {"part_kind": "retry-prompt", "content": "Again.", "tool_call_id": "a"}
    old = [
        {"kind": "request", "parts": [retry | {"tool_name": "tide"}]},
        {"kind": "request", "parts": [retry | {"tool_name": None}]},
        {"kind": "response", "parts": [], "usage": {"request_tokens": 3, "response_tokens": None}},
    ]
    answer, feedback, reply = (messages.to_turn("pydantic-ai", message) for message in old)
    assert (answer.role, answer.parts[0].tool_result.is_error) == ("tool", True)
    assert (feedback.injected, feedback.parts[0].text) == (True, "Again.")
    assert reply.usage.input_tokens == 3


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"kind": "reply"}, "kind is missing or unknown"),
        ({"parts": [{"part_kind": "text", "content": 7}]}, r"parts\[0\].content is a number"),
        ({"usage": {"cost": "NaN"}}, "usage.cost is no amount"),
    ],
)
def test_a_wrong_field_is_named(db, change, problem):
    with pytest.raises(threadd.InvalidInput, match=problem):
        db.create().append(REPLY | change, format="pydantic-ai")


def test_a_runs_whole_list_is_still_stored_as_an_event(db):
    chat = db.create()
    chat.append(native("pydantic-ai", MESSAGES))
    assert [(turn.role, turn.message) for turn in chat.turns()] == [("event", MESSAGES)]


@pytest.mark.parametrize("shape", [list, jsonl, lambda listed: {"messages": listed}])
def test_a_list_is_imported_in_any_shape(shape):
    conversation = read_one(shape(MESSAGES))
    assert (conversation.format, conversation.unread) == ("pydantic-ai", set())
    assert [json.loads(turn.native.data) for turn in conversation.turns] == MESSAGES
    assert conversation.turns[1].created_at.ToJsonString() == THINKING["timestamp"]


@pytest.mark.slow
def test_search_show_usage_and_export_see_an_import(db, daemon):
    run_import(db, SAMPLE["pydantic-ai"])
    [hit], cli = db.search("Atlantis"), Cli(daemon.home, db.namespace)
    assert [found.seq for found in hit.turns] == [2]
    assert "← tide failed" in cli("show", hit.thread.id).out
    assert "1.25" in cli("usage").out
    assert cli("export", hit.thread.id, "--format", "native").objects == [{"messages": MESSAGES}]
