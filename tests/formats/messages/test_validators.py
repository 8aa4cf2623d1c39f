"""The checks in support.vendors refuse what the providers refuse."""

import base64

import pytest
from support import vendors
from support.images import picture
from support.vendors.anthropic import sign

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


def encoded(*args, **options):
    return base64.b64encode(picture(*args, **options)).decode()


def png(size, media_type="image/png"):
    source = {"type": "base64", "media_type": media_type, "data": encoded("png", size)}
    return {"type": "image", "source": source}


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
SIGNED = {"type": "thinking", "thinking": "", "signature": sign({"messages": [HI]}, [])}
APPROVAL = {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True}
ANIMATION = {"url": f"data:image/gif;base64,{encoded('gif', frames=2)}"}


def marked(ttl):
    return TEXT | {"cache_control": {"type": "ephemeral", "ttl": ttl}}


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
        ("anthropic", [HI, assistant(SEARCH), HI], "server call without"),
        ("anthropic", [HI, assistant(FOUND)], "server result without"),
        ("anthropic", [HI, HI, assistant(SIGNED, TEXT)], "another prefix"),
        ("anthropic", [HI, assistant(USE), user(RESULT), user(RESULT)], "differ"),
        ("anthropic", [user(*[marked("5m")] * 5)], "four cache marks"),
        ("anthropic", [user(marked("5m"), marked("1h"))], "1h after"),
        ("anthropic", [user(png((1, 8001)))], "too large"),
        ("anthropic", [user(*[png((2001, 1))] * 21)], "too large"),
        ("anthropic", [user(*[png((1, 1))] * 101)], "too many"),
        ("anthropic", [user(png((1, 1), "image/jpeg"))], "another type"),
        ("openai-chat", [user({"type": "image_url", "image_url": ANIMATION})], "animated"),
        ("openai-responses", [ITEM_CALL | {"call_id": "a" * 65}], "too long"),
        ("openai-responses", [ITEM_CALL | {"id": "fc_rs_1_0"}, ITEM_OUTPUT], "its reasoning"),
        ("openai-responses", [ITEM_CALL | {"id": "__fake_id__"}, ITEM_OUTPUT], "did not give"),
        ("openai-responses", [APPROVAL], "without its request"),
        ("gemini", [{"role": "user", "parts": [{"fileData": {"fileUri": "gs://a"}}]}], "untyped"),
        ("gemini", [GEMINI_HI, GEMINI_CALL], "differ"),
        ("gemini", [GEMINI_HI, GEMINI_CALL, GEMINI_HI], "differ"),
    ],
)
def test_a_bad_request_is_refused(format, listed, problem):
    with pytest.raises(AssertionError, match=problem):
        vendors.check(format, {vendors.LIST_FIELD[format]: listed})
