"""Append takes the objects of the vendors' SDKs, and knows their format."""

import pytest
from google.genai import types as google
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseUsage
from support import replies

import threadd
from threadd import Turn

CLAUDE = replies.anthropic_message(replies.text("Hi"), replies.tool_use("a"))
CHAT = replies.chat_message("Hi", "a")
GEMINI = replies.gemini_content("Hi", "a")
ITEMS = [replies.message_item("msg_1", "Hi"), replies.call_item("fc_1", "a")]


def stored(db, *messages, **options):
    chat = db.create()
    chat.append(*messages, **options)
    turns = chat.turns().all()
    parts = [part.text or part.tool_call.id for turn in turns for part in turn.parts]
    assert list(filter(None, parts)) == ["Hi", "a"]
    return turns


@pytest.mark.parametrize(
    ("format", "messages"),
    [
        ("anthropic", [CLAUDE]),
        ("anthropic", [{"role": "assistant", "content": CLAUDE.content}]),
        ("anthropic", [Turn.new(CLAUDE, author="bot")]),
        ("openai-chat", [CHAT]),
        ("openai-chat", [{"role": "assistant", "content": "Hi", "tool_calls": CHAT.tool_calls}]),
        ("openai-responses", ITEMS),
        ("gemini", [GEMINI]),
    ],
)
def test_a_message_or_its_blocks(db, format, messages):
    assert {turn.format for turn in stored(db, *messages)} == {format}


def test_a_signature_in_bytes_comes_back_to_googles_sdk(db):
    for message in (GEMINI, GEMINI.model_dump()):
        [turn] = stored(db, message, format="gemini")
        assert google.Content.model_validate_json(turn.native) == GEMINI


COMPLETION = ChatCompletion(
    id="c",
    object="chat.completion",
    created=0,
    model="m",
    choices=[{"index": 0, "finish_reason": "tool_calls", "message": CHAT}],
    usage={"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
)
RESPONSE = Response.model_construct(
    object="response",
    model="m",
    output=[item.to_dict() for item in ITEMS],
    usage=ResponseUsage.model_construct(input_tokens=9, output_tokens=3),
)
GENERATED = google.GenerateContentResponse(
    candidates=[{"content": GEMINI}],
    model_version="m",
    usage_metadata={"prompt_token_count": 9, "candidates_token_count": 3},
)


@pytest.mark.parametrize("response", [COMPLETION, RESPONSE, GENERATED])
def test_a_whole_response_brings_its_model_and_usage(db, response):
    last = stored(db, response)[-1]
    assert (last.model, last.usage.input_tokens, last.usage.output_tokens) == ("m", 9, 3)


def test_what_is_not_one_message_is_refused_by_name(db):
    with pytest.raises(threadd.InvalidInput, match="GenerateContentResponse holds no finished"):
        db.create().append(google.GenerateContentResponse(prompt_feedback={}))
    with pytest.raises(threadd.InvalidInput, match="holds 2 items"):
        Turn.new(RESPONSE)
