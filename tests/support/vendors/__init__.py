"""Whether a provider would take a request: by its SDK's types, and by its rules for pairing.

`check(format, request)` raises AssertionError, starting "TYPES" or "RULES", if it would not.
"""

import json
import re
from functools import cache

import pydantic
import pydantic_core

from threadd.common import jsontext

FORMATS = ("openai-chat", "openai-responses", "anthropic", "gemini")
# The field of each request that lists the conversation.
LIST_FIELD = {
    "openai-chat": "messages",
    "openai-responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
}
_SYSTEM_FIELD = {"anthropic": "system", "gemini": "system_instruction"}


def check(format, request):
    text = jsontext.dumps(request)
    request = json.loads(text)
    _rule(set(request) - {_SYSTEM_FIELD.get(format)} == {LIST_FIELD[format]}, "unknown fields")
    try:
        json.dumps(request, ensure_ascii=False).encode()
        for field, value in request.items():
            _validator(format, field)(value)
    except (pydantic.ValidationError, UnicodeEncodeError) as error:
        raise AssertionError(f"TYPES: {str(error)[:2000]}") from None
    _RULES[format](request[LIST_FIELD[format]])


@cache
def _validator(format, field):
    # Each SDK takes seconds to import, so it is imported only when needed.
    if format == "gemini":
        from google.genai.types import Content

        adapter = pydantic.TypeAdapter(list[Content] if field == "contents" else Content)
        return lambda value: adapter.validate_json(json.dumps(value))
    if format == "anthropic":
        from anthropic.types import MessageParam, TextBlockParam

        wanted = list[MessageParam] if field == "messages" else str | list[TextBlockParam]
        return _eager(wanted, extra="forbid")
    from openai.types.chat import ChatCompletionMessageParam
    from openai.types.responses import ResponseInputItemParam

    item = ChatCompletionMessageParam if format == "openai-chat" else ResponseInputItemParam
    return _eager(list[item], extra="ignore")


def _eager(wanted, extra):
    """Pydantic checks an `Iterable` only as it is consumed, so each is made a list."""

    def rewrite(node):
        if isinstance(node, list):
            return [rewrite(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = {key: rewrite(value) for key, value in node.items()}
        if node.get("type") == "generator":
            node["type"] = "list"
        elif node.get("type") == "typed-dict":
            node["extra_behavior"] = extra
        return node

    validator = pydantic_core.SchemaValidator(rewrite(pydantic.TypeAdapter(wanted).core_schema))
    return lambda value: validator.validate_python(value, strict=True)


def _rule(holds, problem):
    assert holds, f"RULES: {problem}"


def _chat(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            _rule(message["tool_call_id"] in waiting, "a result without a call")
            waiting.remove(message["tool_call_id"])
            continue
        _rule(not waiting, "a call without a result")
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        _rule(all(waiting) and len(set(waiting)) == len(waiting), "a missing or repeated id")
        _rule(message.get("tool_calls") != [], "an empty list of calls")
        has_substitute = waiting or message.get("refusal") or message.get("audio")
        _rule(message.get("content") not in (None, []) or has_substitute, "no content")
    _rule(not waiting, "a call without a result")


def _responses(items):
    waiting, seen = {}, set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        kind = item.get("type", "message")
        if kind == "reasoning":
            is_models = following.get("role", "assistant") == "assistant"
            is_output = following.get("type", "").endswith("_output")
            _rule(is_models and not is_output, "reasoning without its item")
        elif kind.endswith("_call_output"):
            call_id = item.get("call_id") or item.get("id")
            _rule(f"{waiting.pop(call_id, '')}_output" == kind, "a result without a call")
        elif "call_id" in item:
            _rule(item["call_id"] and item["call_id"] not in seen, "a missing or repeated id")
            seen.add(item["call_id"])
            waiting[item["call_id"]] = kind
    _rule(not waiting, "a call without a result")


def _anthropic_blocks(holder):
    content = holder.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    _rule(all(block["text"].strip() for block in blocks if block["type"] == "text"), "empty text")
    return blocks


def _anthropic(messages):
    waiting, seen = [], set()
    _rule(not messages or messages[0]["role"] == "user", "the user does not open")
    for message, following in zip(messages, [*messages[1:], {}], strict=False):
        role, blocks = message["role"], _anthropic_blocks(message)
        _rule(role != "system", "a system message in the list")
        _rule(blocks, "no content")
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = sorted(block["tool_use_id"] for block in results)
        _rule(answered == sorted(waiting), "calls and results differ")
        _rule(blocks[: len(results)] == results, "results do not come first")
        for result in results:
            _rule(_anthropic_blocks(result) or not result.get("is_error"), "an empty error")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        _rule(not (waiting if role == "user" else results), "a block from the wrong side")
        for call_id in waiting:
            _rule(re.fullmatch("[A-Za-z0-9_-]+", call_id), "an ill-formed id")
            _rule(call_id not in seen, "a missing or repeated id")
            seen.add(call_id)
        thoughts = [block for block in blocks if block["type"] == "thinking"]
        _rule(all(block["signature"] for block in thoughts), "unsigned thinking")
        if following.get("role") != "assistant":
            _rule("thinking" not in blocks[-1]["type"], "a reply ends in thinking")
        if role == "assistant" and not following:
            _rule(not blocks[-1].get("text", "")[-1:].isspace(), "a prefill ends in white space")
    _rule(not waiting, "calls and results differ")


def _gemini(contents):
    def tools(content, *spellings):
        found = [part[key] for part in content["parts"] for key in spellings if part.get(key)]
        return sorted((tool.get("id") or "", tool["name"]) for tool in found)

    waiting = []
    _rule(not contents or contents[0]["role"] == "user", "the user does not open")
    for content in contents:
        _rule(content["role"] in ("user", "model"), "an unknown role")
        _rule(content["parts"], "no content")
        _rule(all(any(part.values()) for part in content["parts"]), "empty text")
        results = tools(content, "function_response", "functionResponse")
        _rule(len(results) == len(waiting), "calls and results differ")
        _rule({name for _, name in results} == {name for _, name in waiting}, "names differ")
        _rule({call for call in waiting if call[0]} <= set(results), "calls and results differ")
        waiting = tools(content, "function_call", "functionCall")
        _rule(not (waiting if content["role"] == "user" else results), "a part from the wrong side")
    _rule(not waiting, "calls and results differ")


_RULES = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
