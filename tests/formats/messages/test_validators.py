"""The checks in support.vendors refuse what the providers refuse."""

import pytest
from support import vendors

HI = {"role": "user", "content": "hi"}
GEMINI_HI = {"role": "user", "parts": [{"text": "hi"}]}
CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ITEM_CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
ITEM_OUTPUT = {"type": "function_call_output", "call_id": "a", "output": ""}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TEXT = {"type": "text", "text": "hi"}
GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "f"}}]}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.mark.parametrize(
    ("format", "listed", "problem"),
    [
        ("openai-chat", [{"role": "robot", "content": "hi"}], "TYPES"),
        ("openai-chat", [user({"type": "text"})], "TYPES"),
        ("openai-chat", [{"role": "assistant", "tool_calls": [{"id": "a"}]}], "TYPES"),
        ("openai-chat", [{"role": "user", "content": "\ud83d"}], "TYPES"),
        ("openai-chat", [{"role": "assistant", "content": None}], "no content"),
        ("openai-chat", [{"role": "assistant", "tool_calls": [CHAT_CALL]}], "call without"),
        ("openai-chat", [{"role": "assistant", "tool_calls": [CHAT_CALL] * 2}], "repeated id"),
        ("openai-chat", [{"role": "tool", "tool_call_id": "a", "content": ""}], "result without"),
        ("openai-responses", [user({"type": "text", "text": "hi"})], "TYPES"),
        ("openai-responses", [ITEM_CALL | {"arguments": {}}, ITEM_OUTPUT], "TYPES"),
        ("openai-responses", [ITEM_CALL], "call without"),
        ("openai-responses", [ITEM_OUTPUT], "result without"),
        ("openai-responses", [ITEM_CALL, ITEM_OUTPUT] * 2, "repeated id"),
        ("openai-responses", [{"type": "reasoning", "id": "r", "summary": []}, HI], "its item"),
        ("anthropic", [HI | {"model": "m"}], "TYPES"),
        ("anthropic", [HI, assistant(USE | {"input": "{}"}), user(RESULT)], "TYPES"),
        ("anthropic", [HI, assistant(USE), user(RESULT | {"content": [{"type": "x"}]})], "TYPES"),
        ("anthropic", [assistant(TEXT)], "does not open"),
        ("anthropic", [user(TEXT | {"text": " "})], "empty text"),
        ("anthropic", [HI, assistant(USE), HI, user(RESULT)], "differ"),
        ("anthropic", [HI, assistant(USE), user(TEXT, RESULT)], "come first"),
        ("anthropic", [HI, *[assistant(USE), user(RESULT)] * 2], "repeated id"),
        ("anthropic", [HI, assistant(USE | {"id": "a:b"})], "ill-formed"),
        ("gemini", [{"role": "user", "parts": [{"txt": "hi"}]}], "TYPES"),
        ("gemini", [{"role": "user", "parts": [{"inline_data": {"data": "!"}}]}], "TYPES"),
        ("gemini", [GEMINI_HI | {"role": "assistant"}], "does not open"),
        ("gemini", [GEMINI_HI, GEMINI_CALL], "differ"),
        ("gemini", [GEMINI_HI, GEMINI_CALL, GEMINI_HI], "differ"),
    ],
)
def test_a_bad_request_is_refused(format, listed, problem):
    with pytest.raises(AssertionError, match=problem):
        vendors.check(format, {vendors.LIST_FIELD[format]: listed})
