"""One conversation in each format, with what is particular to that format."""

import base64
from decimal import Decimal

# One grey pixel.
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGOoBwAAgQCA05RTSgAAAABJRU5ErkJggg=="
)
PNG = base64.b64decode(PNG_BASE64)
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
ARGUMENTS = {"station": 9007199254740993, "depth": Decimal("0.10000000000000000001")}
ARGUMENTS_TEXT = '{"station":9007199254740993,"depth":0.10000000000000000001}'

# What a model reads in each of them.
OUTLINE = [
    ("system", "Be brief."),
    ("user", "When is high tide?"),
    ("call", "tide", ARGUMENTS_TEXT),
    ("call", "wind", "{}"),
    ("result", "06:12"),
    ("result", "calm"),
    ("assistant", "At 06:12."),
]


def _chat_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _item_call(id, name, arguments):
    ids = {"id": f"fc_{id}", "call_id": id}
    return {"type": "function_call", **ids, "name": name, "arguments": arguments}


TIDES = {
    "openai-chat": [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "name": "ada",
            "content": [
                {"type": "text", "text": "When is high tide?"},
                {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}},
            ],
        },
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Ponder.",
            "tool_calls": [
                _chat_call("a:0", "tide", ARGUMENTS_TEXT),
                _chat_call("b", "wind", "{}"),
            ],
        },
        {"role": "tool", "tool_call_id": "a:0", "content": "06:12"},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "calm"}]},
        {"role": "assistant", "content": "At 06:12.", "refusal": None},
    ],
    "openai-responses": [
        {"role": "developer", "content": "Be brief."},
        {
            "type": "message",
            "role": "user",
            "content": [
                {"type": "input_text", "text": "When is high tide?"},
                {"type": "input_image", "image_url": PNG_URL, "detail": "low"},
            ],
        },
        {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [{"type": "summary_text", "text": "Ponder."}],
            "encrypted_content": "c2lnbmVk",
        },
        _item_call("a", "tide", ARGUMENTS_TEXT),
        _item_call("b", "wind", "{}"),
        {"type": "function_call_output", "call_id": "a", "output": "06:12"},
        {"type": "function_call_output", "call_id": "b", "output": "calm"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "At 06:12.", "annotations": []}],
        },
    ],
    "anthropic": [
        {
            "role": "system",
            "content": [
                {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "When is high tide?"},
                {
                    "type": "image",
                    "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64},
                },
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Ponder.", "signature": "c2lnbmVk"},
                {"type": "redacted_thinking", "data": "c2lnbmVk"},
                {"type": "tool_use", "id": "a", "name": "tide", "input": ARGUMENTS},
                {"type": "tool_use", "id": "b", "name": "wind", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "06:12"},
                {
                    "type": "tool_result",
                    "tool_use_id": "b",
                    "content": [{"type": "text", "text": "calm"}],
                },
            ],
        },
        {"role": "assistant", "content": "At 06:12."},
    ],
    "gemini": [
        {"role": "system", "parts": [{"text": "Be brief."}]},
        {
            "role": "user",
            "parts": [
                {"text": "When is high tide?"},
                {"inlineData": {"mimeType": "image/png", "data": PNG_BASE64}},
            ],
        },
        {
            "role": "model",
            "parts": [
                {"text": "Ponder.", "thought": True},
                {
                    "functionCall": {"name": "tide", "args": ARGUMENTS},
                    "thoughtSignature": "c2lnbmVk",
                },
                {"function_call": {"name": "wind"}},
            ],
        },
        {
            "role": "user",
            "parts": [
                {"functionResponse": {"name": "tide", "response": {"output": "06:12"}}},
                {"function_response": {"name": "wind", "response": {"output": "calm"}}},
            ],
        },
        {"role": "model", "parts": [{"text": "At 06:12."}]},
    ],
}
