"""What passes through, and what each format makes of another's content."""

import pytest
from support.conversations import ARGUMENTS_TEXT, OUTLINE, PNG_BASE64, TIDES
from support.requests import as_messages, outline, write
from support.turns import call, native, reasoning, result, turn
from support.vendors import FORMATS

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.messages import to_turn
from threadd.formats.messages.request import to_request

HI = {"role": "user", "content": "hi"}
every_format = pytest.mark.parametrize("format", FORMATS)


def natives(format, *messages):
    return [native(format, message) for message in messages]


@every_format
def test_a_turn_in_the_asked_format_passes_through(format):
    request, repairs = write(format, *natives(format, *TIDES[format]))
    assert jsontext.dumps(as_messages(format, request)) == jsontext.dumps(TIDES[format])
    assert repairs == []


@pytest.mark.parametrize(("source", "format"), [(a, b) for a in FORMATS for b in FORMATS if a != b])
def test_conversion_keeps_the_content_but_not_foreign_reasoning(source, format):
    request, repairs = write(format, *natives(source, *TIDES[source]))
    text = jsontext.dumps(request)
    assert outline(format, request) == OUTLINE
    assert PNG_BASE64 in text
    assert "Ponder" not in text
    assert "c2lnbmVk" not in text
    assert (3, "foreign_reasoning") in repairs


@pytest.mark.parametrize("format", ["anthropic", "gemini"])
def test_signatures_return_to_their_issuer_from_parts_alone(format):
    request, _ = write(format, *(to_turn(format, message) for message in TIDES[format]))
    reply = as_messages(format, request)[2]
    if format == "anthropic":
        assert reply == TIDES[format][2]
    else:
        assert [part.get("thought_signature") for part in reply["parts"]] == ["c2lnbmVk", None]


def test_gemini_gets_a_stand_in_signature_only_since_the_user_spoke():
    def exchange(*ids):
        calls, results = map(call, ids), map(result, ids)
        return turn("user", "go"), turn("assistant", *calls), turn("tool", *results)

    request, repairs = write("gemini", *exchange("a"), *exchange("b", "c"))
    calls = [part for at in (1, 4) for part in request["contents"][at]["parts"]]
    signatures = [part.get("thought_signature") for part in calls]
    assert signatures == [None, "skip_thought_signature_validator", None]
    assert repairs == [(5, "unsigned_call")]


@pytest.mark.parametrize("follows", [[], [HI], [TIDES["openai-responses"][2], HI]])
def test_a_reasoning_item_needs_the_item_after_it(follows):
    format = "openai-responses"
    request, repairs = write(format, *natives(format, HI, TIDES[format][2], *follows))
    assert all(item == HI for item in request["input"])
    assert (2, "dangling_reasoning") in repairs


def test_an_anthropic_reply_ends_neither_in_thinking_nor_in_white_space():
    thought = reasoning("Hm.", "c2ln", "anthropic")
    request, repairs = write("anthropic", turn("user", "hi"), turn("assistant", "So, ", thought))
    assert request["messages"][1]["content"] == [{"type": "text", "text": "So,"}]
    assert repairs == [(2, "dangling_reasoning"), (2, "trailing_space")]


@every_format
def test_events_and_empty_turns_are_left_out(format):
    request, repairs = write(
        format,
        turn("event", "noise"),
        turn("user", " \n", "hi"),
        turn("assistant", ""),
        native("acme", {"say": "hi"}, role="assistant"),
        turn("user", v1.Part(data=v1.Data(kind="vote", value="1")), call("a")),
    )
    assert outline(format, request) == [("user", "hi")]
    kinds = [
        (2, "empty_text"),
        (3, "empty_text"),
        (4, "empty_turn"),
        *[(5, "unsupported_part")] * 2,
    ]
    assert repairs == kinds


@every_format
def test_an_empty_history_is_an_empty_list(format):
    assert as_messages(format, write(format)[0]) == []


@every_format
def test_a_later_system_turn_stays_or_joins_the_prompt(format):
    history = turn("system", "One."), turn("user", "hi"), turn("system", "Two.")
    request, repairs = write(format, *history)
    if format.startswith("openai"):
        assert outline(format, request) == [("system", "One."), ("user", "hi"), ("system", "Two.")]
        assert repairs == []
    else:
        assert "\n\n".join(text for _, text in outline(format, request)) == "One.\n\nTwo.\n\nhi"
        assert repairs == [(3, "moved_system")]


@pytest.mark.parametrize("format", ["anthropic", "gemini"])
def test_the_user_opens(format):
    request, repairs = write(format, turn("system", "Greet."), turn("assistant", "Hello"))
    assert [role for role, _ in outline(format, request)] == ["system", "user", "assistant"]
    assert repairs == [(2, "opening_turn")]


@every_format
@pytest.mark.parametrize("arguments", ['{"city": "Os', "[1]", "NaN"])
def test_arguments_that_are_no_object_are_kept_as_text(format, arguments):
    history = turn("assistant", call("a", arguments=arguments)), turn("tool", result("a"))
    request, repairs = write(format, turn("user", "go"), *history, turn("user", "and?"))
    is_text = format.startswith("openai")
    sent = arguments if is_text else jsontext.dumps({"arguments": arguments})
    assert outline(format, request)[1] == ("call", "look", sent)
    assert repairs == ([] if is_text else [(2, "invalid_arguments")])


@every_format
def test_half_a_surrogate_pair_is_mended(format):
    message = {"role": "user", "parts": [{"text": "a\ud83d"}]}
    message = message if format == "gemini" else {"role": "user", "content": "a\ud83d"}
    request, repairs = write(format, native(format, message))
    assert "a\ufffd" in jsontext.dumps(request)
    assert repairs == [(1, "broken_text")]


@pytest.mark.parametrize(
    ("format", "extra"),
    [
        ("openai-chat", {"tool_calls": None, "model": "m", "usage": {"prompt_tokens": 1}}),
        ("openai-chat", {"tool_calls": [], "role": "Assistant"}),
        ("openai-responses", {"model": "m", "usage": {"input_tokens": 1}}),
        ("anthropic", {"id": "msg_1", "type": "message", "stop_reason": "end_turn"}),
        ("gemini", {"usageMetadata": {"promptTokenCount": 1}}),
    ],
)
def test_what_only_a_response_may_hold_is_taken_off(format, extra):
    question, answer = TIDES[format][1], TIDES[format][-1]
    request, repairs = write(format, *natives(format, question, answer | extra))
    assert as_messages(format, request) == [question, answer]
    assert repairs == [(2, "reshaped")]


def test_a_repair_leaves_the_rest_of_a_native_message_alone():
    use = {"type": "tool_use", "id": "a.1", "name": "f", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "a.1", "cache_control": {"type": "ephemeral"}}
    more = {"type": "text", "text": "Also this."}
    history = [
        HI,
        {"role": "assistant", "content": [{"type": "text", "text": ""}, use]},
        {"role": "user", "content": [more, answer]},
    ]
    request, repairs = write("anthropic", *natives("anthropic", *history))
    assert [message["content"] for message in request["messages"][1:]] == [
        [use | {"id": "a_1_1"}],
        [answer | {"tool_use_id": "a_1_1"}, more],
    ]
    assert repairs == [(2, "empty_text"), (2, "call_id"), (3, "reshaped")]


def test_native_bytes_that_cannot_be_read_give_way_to_the_parts():
    broken = turn("user", "hi", native=v1.Native(format="openai-chat", data=b"\xff"))
    assert write("openai-chat", broken) == ({"messages": [HI]}, [(1, "reshaped")])


def test_a_structured_result_returns_to_gemini_as_an_object():
    answer = result("a", ARGUMENTS_TEXT, structured=ARGUMENTS_TEXT)
    request, _ = write("gemini", turn("assistant", call("a")), turn("tool", answer))
    response = request["contents"][-1]["parts"][0]["function_response"]["response"]
    assert jsontext.dumps(response) == ARGUMENTS_TEXT


def test_an_unknown_format_is_refused():
    with pytest.raises(InvalidInput, match="format 'llama' is unknown"):
        to_request("llama", [])
