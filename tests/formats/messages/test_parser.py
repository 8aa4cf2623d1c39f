import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.conversations import OUTLINE, PNG, TIDES
from support.requests import outline_of
from support.turns import call, image, native, reasoning, result
from support.vendors import FORMATS

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.messages import parse, to_turn
from threadd.formats.messages.request import to_request


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_same_content(format):
    turns = [parse(format, jsontext.dumps(message).encode()) for message in TIDES[format]]
    assert outline_of(turns) == OUTLINE
    assert turns[1].parts[1] == image(inline=PNG, media_type="image/png")
    assert turns[2].parts[0].reasoning.text == "Ponder."
    assert turns[-2].role == "tool"


@pytest.mark.parametrize(
    ("format", "message", "role", "parts"),
    [
        ("openai-chat", {"role": "USER", "content": "a\ud83d"}, "user", [v1.Part(text="a\ufffd")]),
        (
            "openai-chat",
            {"role": "assistant", "refusal": "No."},
            "assistant",
            [v1.Part(text="No.")],
        ),
        (
            "openai-chat",
            {"role": "assistant", "function_call": {"name": "look", "arguments": {}}},
            "assistant",
            [call("")],
        ),
        (
            "openai-responses",
            {"type": "custom_tool_call", "call_id": "a", "name": "look", "input": "ls -l"},
            "assistant",
            [call("a", arguments="ls -l")],
        ),
        (
            "anthropic",
            {"role": "user", "content": [{"type": "tool_result", "is_error": True}]},
            "tool",
            [result("", "", is_error=True)],
        ),
        (
            "gemini",
            {"role": "model", "parts": [{"text": "Hi", "thought_signature": "c2ln"}]},
            "assistant",
            [reasoning("", "c2ln", "gemini"), v1.Part(text="Hi")],
        ),
        (
            "gemini",
            {"parts": [{"inline_data": {"mime_type": "image/png", "data": "-_8"}}]},
            "user",
            [image(inline=b"\xfb\xff", media_type="image/png")],
        ),
    ],
)
def test_variants_that_occur(format, message, role, parts):
    assert to_turn(format, message) == v1.Turn(role=role, parts=parts)


@pytest.mark.parametrize(
    ("format", "usage"),
    [
        (
            "openai-chat",
            {
                "prompt_tokens": 10,
                "completion_tokens": 2,
                "prompt_tokens_details": {"cached_tokens": 7},
            },
        ),
        (
            "openai-responses",
            {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 7}},
        ),
        ("anthropic", {"input_tokens": 3, "output_tokens": 2, "cache_read_input_tokens": 7}),
        (
            "gemini",
            {"promptTokenCount": 10, "candidatesTokenCount": 2, "cachedContentTokenCount": 7},
        ),
    ],
)
def test_token_counts_do_not_overlap(format, usage):
    message = TIDES[format][-1] | {"usageMetadata" if format == "gemini" else "usage": usage}
    expected = v1.Usage(input_tokens=3, output_tokens=2, cache_read_tokens=7, context_window=12)
    assert to_turn(format, message).usage == expected


@pytest.mark.parametrize(
    ("format", "data", "cause"),
    [
        ("claude", b"{}", "format 'claude' is unknown; give one of openai-chat"),
        ("openai-chat", b'{"role": ', "not valid JSON"),
        ("openai-chat", b"\xff", "not valid JSON"),
        ("openai-chat", b"[]", "is an array; give one JSON object"),
        ("openai-chat", b"[" * 300 + b"]" * 300, "max_json_depth"),
        ("openai-chat", b'{"content": "hi"}', "role is missing or null"),
        ("openai-chat", b'{"role": "robot"}', "role 'robot' is unknown"),
        ("openai-chat", b'{"role": "user", "content": 3}', "content is a number"),
        (
            "openai-chat",
            b'{"role": "assistant", "tool_calls": [{"function": {}}]}',
            r"tool_calls\[0\].function.name is missing",
        ),
        ("openai-responses", b'{"type": "function_call"}', "name is missing"),
        ("openai-responses", b'{"type": "response.output_text.delta"}', "streaming fragment"),
        ("anthropic", b'{"role": "user", "content": ["hi"]}', r"content\[0\] is a string"),
        (
            "anthropic",
            b'{"role": "user", "content": [{"type": "text_delta"}]}',
            "streaming fragment",
        ),
        ("anthropic", b'{"role": "user", "usage": {"input_tokens": -1}}', "usage.input_tokens"),
        ("gemini", b'{"role": "user", "content": "hi"}', "parts is missing"),
        ("gemini", b'{"content": "hi"}', "parts is missing"),
    ],
)
def test_bad_input_is_refused_with_its_cause(format, data, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(format, data)


def damaged(value, data):
    """The value with one node somewhere in it replaced or removed."""
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 5)) == 5:
        return data.draw(st.sampled_from([None, True, 7, "", "x\ud83d", [], {}, [7], [{}]]))
    copy = value.copy()
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if data.draw(st.integers(0, 5)) == 5:
        del copy[key]
    else:
        copy[key] = damaged(copy[key], data)
    return copy


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(FORMATS), st.data())
def test_whatever_is_read_can_be_written(format, data):
    history = damaged(TIDES[format], data)
    turns = []
    for message in history if isinstance(history, list) else [history]:
        try:
            turns.append(to_turn(format, message))
        except InvalidInput:
            continue
        turns[-1].MergeFrom(native(format, message))
    for target in FORMATS:
        request, _ = to_request(target, turns)
        assert jsontext.loads(jsontext.dumps(request), "the request") == request
