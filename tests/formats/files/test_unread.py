"""No file is taken for a list of messages that is none, and what goes unread is named."""

import pytest
from support.importing import chat, jsonl, read, read_one, said
from support.message_trees import chatgpt_reply

from threadd.formats.files import UnknownFormat

REPLY = {"role": "assistant", "content": "Hi."}
USAGE = {"input_tokens": 90, "output_tokens": 7}


@pytest.mark.parametrize(
    "message",
    [
        {"header": {"role": "assistant"}, "parts": [{"text": "Hi."}]},
        {"kind": "response", "parts": [{"content": "Hi."}]},
        {"parts": [{"type": "reasoning", "text": "Hm."}]},
    ],
)
def test_parts_are_the_users_only_if_nothing_else_could_name_the_speaker(message):
    with pytest.raises(UnknownFormat):
        read({"messages": [message]})
    [], [problem] = read({"contents": [{"parts": [{"text": "Hello."}]}, message]})
    assert "contents[1]: role is missing" in problem.cause


@pytest.mark.parametrize(
    "more",
    [
        {"metadata": {"model": "m", "usage": USAGE, "cost": 0.25}},
        {"model": "m", "usage": USAGE, "cost": 0.25},
        {"model": "m", "usage": {"prompt_tokens": 90, "completion_tokens": 7}, "cost": 0.25},
    ],
)
def test_what_a_reply_cost_is_read(more):
    conversation = read_one(jsonl([REPLY | more]))
    [turn] = conversation.turns
    usage = turn.usage
    assert (usage.input_tokens, usage.output_tokens, usage.output_cost) == (90, 7, 0.25)
    assert (turn.model, conversation.unread) == ("m", set())


@pytest.mark.parametrize(
    ("more", "unread"),
    [
        ({"stats": {"tokens": {"in": 9}}}, {"usage"}),
        ({"metadata": {"usage": {"input_tokens": "many"}}}, {"usage"}),
        ({"metadata": USAGE, "ts": 17}, {"usage", "times"}),
        ({"costUSD": 0.5}, {"cost"}),
        ({"toolCalls": [{"name": "ls"}]}, {"tool calls"}),
        ({"timestamp": 17, "date": "today", "usage": None}, set()),
        ({"max_output_tokens": 9, "stream_options": {"include_usage": True}}, set()),
    ],
)
def test_what_goes_unread_is_named(more, unread):
    assert read_one([REPLY | more]).unread == unread
    assert read_one(chat("Hello.", **more)).unread == unread


def test_another_programs_parts_and_sharegpts_times_are_named():
    typed = {"role": "assistant", "parts": [{"type": "musing", "text": "Hm."}]}
    assert read_one([typed]).unread == {"the kinds of its parts"}
    typed["parts"].append({"type": "text", "text": "Hi."})
    assert read_one([typed]).unread == {"the kinds of its parts"}
    assert read_one([{"from": "gpt", "value": "Hi.", "time": 17}]).unread == {"times"}


def test_a_role_that_chatgpt_did_not_have_is_named():
    record = chatgpt_reply("Hi.")
    record["mapping"]["a"]["message"]["author"]["role"] = "critic"
    assert read_one(record).unread == {"roles"}


CITE = "\ue200cite\ue202turn0search1\ue201"


@pytest.mark.parametrize(
    ("text", "references", "shown"),
    [
        (f"Rye. {CITE}", [{"matched_text": CITE, "alt": "([a](b))"}], "Rye. ([a](b))"),
        (f"\ue203Rye\ue204 {CITE}.", [{"matched_text": CITE, "alt": None}], "Rye."),
        ('By \ue200entity\ue202["people", "Ann Ré", 0]\ue201.', None, "By Ann Ré."),
        ("Rye. \ue200cite\ue202tu", None, "Rye."),
    ],
)
def test_chatgpts_citations_are_no_part_of_the_text(text, references, shown):
    conversation = read_one(chatgpt_reply(text, content_references=references))
    assert said(conversation.turns) == [("assistant", shown)]
