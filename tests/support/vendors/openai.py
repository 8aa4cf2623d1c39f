"""OpenAI's Chat Completions and Responses.

The rules are from the types of the `openai` SDK, what the Agents SDK sends, the guide "Images and
vision", and the API's error messages as its users have reported them.
"""

import re
from functools import cache

from support.vendors.common import MB, is_public, objects_in, picture, rule, types, validator

_NAME = re.compile("[A-Za-z0-9_-]+")
# The API knows which reasoning each of its items followed. An id from `item_id` says it.
_REASONED = re.compile(r"[a-z]+_(rs_\w+)_(\d+)")


def item_id(kind, reasoning_id, index):
    return f"{kind}_{reasoning_id}_{index}"


@cache
def _validator(api, strict):
    from openai.types.chat import ChatCompletionMessageParam
    from openai.types.responses import ResponseInputItemParam

    item = ChatCompletionMessageParam if api == "chat" else ResponseInputItemParam
    return validator(list[item], "forbid" if strict else "ignore")


def check_chat(request, *, size, strict, prefill):
    messages = request["messages"]
    with types():
        _validator("chat", strict)(messages)
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            rule(message["tool_call_id"] in waiting, "a result without a call")
            waiting.remove(message["tool_call_id"])
            continue
        rule(not waiting, "a call without a result")
        calls = message.get("tool_calls", ())
        waiting = [call["id"] for call in calls]
        rule(all(waiting) and len(set(waiting)) == len(waiting), "a missing or repeated id")
        rule(all(len(call_id) <= 40 for call_id in waiting), "an id is too long")
        names = (call[call["type"]]["name"] for call in calls)
        rule(not strict or all(map(_NAME.fullmatch, names)), "an ill-formed name")
        rule(message.get("tool_calls") != [], "an empty list of calls")
        has_substitute = waiting or message.get("refusal") or message.get("audio")
        rule(message.get("content") not in (None, []) or has_substitute, "no content")
    rule(not waiting, "a call without a result")
    _check_media(messages, size)


def check_responses(request, *, size, strict, prefill):
    items = request["input"]
    # The Agents SDK sends another API's reply with no id, though the types require one.
    with types():
        _validator("responses", strict)(
            [
                {"id": "msg"} | item if "status" in item and "role" in item else item
                for item in items
            ]
        )
    ids = [item["id"] for item in items if item.get("id") and not item["type"].endswith("_output")]
    rule(len(set(ids)) == len(ids), "a repeated item")
    rule("__fake_id__" not in ids, "an id that OpenAI did not give")
    _check_calls(items, strict)
    _check_approvals(items)
    _check_reasoning(items)
    _check_media(items, size)


def _check_calls(items, strict):
    waiting, seen = {}, set()
    for item in items:
        kind = item.get("type", "message")
        if kind.endswith("_call_output") or (kind.endswith("_output") and item.get("call_id")):
            made = waiting.pop(item.get("call_id") or item.get("id"), "")
            answers = f"{made}_output", f"{made.removesuffix('_call')}_output"
            rule(kind in answers, "a result without a call")
        elif (call_id := item.get("call_id")) is not None:
            rule(call_id and call_id not in seen, "a missing or repeated id")
            rule(len(call_id) <= 64, "an id is too long")
            rule(not strict or _NAME.fullmatch(item.get("name", "_")), "an ill-formed name")
            seen.add(call_id)
            waiting[call_id] = kind
        caller = (item.get("caller") or {}).get("caller_id")
        rule(not caller or caller in seen, "a call from a program that is missing")
    rule(set(waiting.values()) <= {"program"}, "a call without a result")


def _check_approvals(items):
    asked, waiting = set(), set()
    for item in items:
        if item.get("type") == "mcp_approval_request":
            asked.add(item["id"])
            waiting.add(item["id"])
        elif request_id := item.get("approval_request_id"):
            rule(request_id in asked, "an approval without its request")
            if item["type"] == "mcp_approval_response":
                waiting.discard(request_id)
    rule(not waiting, "a request without an approval")


def _check_reasoning(items):
    reasoned = set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") == "reasoning":
            is_models = following.get("role", "assistant") == "assistant"
            is_output = following.get("type", "").endswith(("_output", "_response"))
            rule(is_models and not is_output, "reasoning without its item")
            if found := _REASONED.fullmatch(following.get("id", "")):
                rule(found.groups() == (item["id"], "0"), "reasoning without its item")
            reasoned.add(item["id"])
        elif found := _REASONED.fullmatch(item.get("id") or ""):
            rule(found[1] in reasoned, "an item without its reasoning")


def _check_media(listed, size):
    rule(size <= 50 * MB, "the request is too large")
    sources = [held["image_url"] for held in objects_in(listed) if held.get("image_url")]
    rule(len(sources) <= 500, "too many images")
    for source in sources:
        url = source if isinstance(source, str) else source["url"]
        rule(is_public(url), "an address that only Gemini can read")
        if url.startswith("data:"):
            image = picture(url.partition(",")[2])
            kind = image.media_type.removeprefix("image/")
            rule(kind in ("png", "jpeg", "webp", "gif"), "an image of an unknown type")
            rule(not (kind == "gif" and image.is_animated), "an animated GIF")
            rule(image.bytes <= 20 * MB, "an image of over 20 MB")
