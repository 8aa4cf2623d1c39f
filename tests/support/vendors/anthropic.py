"""Anthropic's Messages API.

The rules are from the types and docstrings of the `anthropic` SDK, the documentation's pages
"Vision", "Citations" and "Preserved thinking", and the API's error messages and its placement of
system messages as its users have reported them.
"""

import hashlib
import io
import json
import re
from contextlib import suppress
from functools import cache

from support.vendors.common import (
    MB,
    decoded,
    is_public,
    objects_in,
    picture,
    rule,
    types,
    validator,
)

_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
# A signature with this start was made by `sign`, and is checked as the API checks its own.
_BOUND = "bound."


def check(request, *, size, strict, prefill):
    _check_types(request)
    _check_system_messages(request["messages"])
    messages = [message for message in request["messages"] if message["role"] != "system"]
    rule(size <= 32 * MB, "the request is too large")
    rule(not messages or messages[0]["role"] == "user", "the user does not open")
    for message, following in zip(messages, [*messages[1:], {}], strict=False):
        role, blocks = message["role"], _blocks(message)
        rule(blocks, "no content")
        if following.get("role") != "assistant":
            rule(blocks[-1]["type"] not in _THINKING, "a reply ends in thinking")
        if role == "assistant" and not following:
            rule(prefill or blocks[-1]["type"] in _SERVER_CALLS, "the assistant speaks last")
            rule(not blocks[-1].get("text", "")[-1:].isspace(), "a prefill ends in white space")
    _check_calls(messages, strict)
    _check_server_calls(messages)
    _check_thinking(request)
    _check_cache_marks(request)
    _check_media(messages)
    _check_citations(messages)


def sign(request, reply):
    """The signature of thinking that follows the blocks `reply`, in answer to the request."""
    messages = [*request["messages"], {"role": "assistant", "content": reply}]
    *_, (_, prefix, previous) = _prefixes(request | {"messages": messages}, {"type": "thinking"})
    return f"{_BOUND}{prefix}.{previous}"


@cache
def _validators(is_beta):
    # Each SDK takes seconds to import, so it is imported only when needed.
    from anthropic.types import MessageParam, TextBlockParam
    from anthropic.types.beta import BetaMessageParam

    messages = list[BetaMessageParam] if is_beta else list[MessageParam]
    return {
        "messages": validator(messages, "forbid"),
        "system": validator(str | list[TextBlockParam], "forbid"),
    }


def _check_types(request):
    is_beta = any(block.get("type") == "mcp_tool_use" for block in objects_in(request))
    is_beta |= any(message.get("role") == "system" for message in request["messages"])
    with types():
        for field, value in request.items():
            _validators(is_beta)[field](value)


def _blocks(holder, key="content"):
    content = holder.get(key) or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    rule(all(block["text"].strip() for block in blocks if block["type"] == "text"), "empty text")
    return blocks


def _check_system_messages(messages):
    """Older models refuse them all, so only one that those models cannot have met may be listed."""
    for at, message in enumerate(messages):
        if message["role"] == "system":
            kinds = {block["type"] for block in _blocks(message)}
            is_new = kinds - {"text"} or set(message) - {"role", "content"}
            rule(is_new, "a system message in the list")
            before = [sent["role"] for sent in messages[:at] if sent["role"] != "system"]
            after = [sent["role"] for sent in messages[at:] if sent["role"] != "system"]
            rule(before[-1:] == ["user"] and after[:1] != ["user"], "a misplaced system message")


def _check_citations(messages):
    documents = []
    for block in objects_in(messages):
        if block.get("type") == "document":
            documents.append(block)
        elif "document_index" in block:
            rule(block["document_index"] < len(documents), "a citation without its document")
            title = documents[block["document_index"]].get("title")
            rule(block["document_title"] in (None, title), "a citation of another document")


def _check_calls(messages, strict):
    waiting, running, seen = [], set(), set()
    for message in messages:
        blocks = _blocks(message)
        results = [block for block in blocks if block["type"] == "tool_result"]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        rule(not (calls if message["role"] == "user" else results), "a block from the wrong side")
        for result in results:
            call_id = result["tool_use_id"]
            rule(call_id in waiting or call_id in running, "calls and results differ")
            waiting = [other for other in waiting if other != call_id]
            (running.add if result.get("status") == "running" else running.discard)(call_id)
            rule(not {"status", "is_error"} <= set(result), "both status and is_error")
            rule(_blocks(result) or not result.get("is_error"), "an empty error")
        rule(not waiting, "calls and results differ")
        rule(blocks[: len(results)] == results, "results do not come first")
        waiting = [call["id"] for call in calls]
        for call in calls:
            rule(re.fullmatch("[A-Za-z0-9_-]+", call["id"]), "an ill-formed id")
            rule(not strict or re.fullmatch(r"[\w-]{1,200}", call["name"]), "an ill-formed name")
            rule(call["id"] not in seen, "a missing or repeated id")
            seen.add(call["id"])
    rule(not waiting, "calls and results differ")


def _check_server_calls(messages):
    """A server's call may wait for the results of the caller's tools, but not past the user."""
    waiting, seen = set(), set()
    for message in messages:
        for block in _blocks(message):
            kind = block["type"]
            if message["role"] == "user" and kind != "tool_result":
                rule(not waiting, "a server call without a result")
            elif kind in _SERVER_CALLS:
                rule(block["id"] not in seen, "a missing or repeated id")
                waiting.add(block["id"])
                seen.add(block["id"])
            elif kind.endswith("_tool_result"):
                rule(block["tool_use_id"] in waiting, "a server result without a call")
                waiting.remove(block["tool_use_id"])
            caller = block.get("caller", {}).get("tool_id")
            rule(not caller or caller in seen, "a call from a server call that is missing")


def _prefixes(request, *more):
    """Each thinking block, the digest of all else before it, and the previous block's name."""
    digest, previous = hashlib.sha256(), ""
    blocks = [("system", block) for block in _blocks(request, "system")]
    blocks += [(sent["role"], block) for sent in request["messages"] for block in _blocks(sent)]
    for role, block in (*blocks, *(("assistant", block) for block in more)):
        if block["type"] in _THINKING:
            yield block, digest.hexdigest()[:16], previous
            previous = hashlib.sha256(_signature(block).encode()).hexdigest()[:16]
        else:
            block = json.loads(json.dumps(block, default=str))
            for inner in objects_in(block):
                inner.pop("cache_control", None)
            digest.update(json.dumps([role, block], sort_keys=True).encode())


def _signature(block):
    return block.get("signature") or block.get("data") or ""


def _check_thinking(request):
    for block, prefix, previous in _prefixes(request):
        rule(signature := _signature(block), "unsigned thinking")
        if signature.startswith(_BOUND):
            _, signed_prefix, signed_previous = signature.split(".")
            rule(prefix == signed_prefix, "thinking under another prefix")
            rule(previous in ("", signed_previous), "thinking after other thinking than it was")


def _check_cache_marks(request):
    blocks = objects_in([request.get("system"), request["messages"]])
    marked = [block for block in blocks if block.get("cache_control")]
    rule(len(marked) <= 4, "over four cache marks")
    ttls = [block["cache_control"].get("ttl", "5m") for block in marked]
    rule(ttls == sorted(ttls), "a mark of 1h after one of 5m")


def _check_media(messages):
    import pypdf

    blocks = [block for block in objects_in(messages) if isinstance(block.get("source"), dict)]
    images = [block["source"] for block in blocks if block.get("type") == "image"]
    urls = (block["source"].get("url", "") for block in blocks)
    rule(all(map(is_public, urls)), "an address that only Gemini can read")
    rule(len(images) <= 100, "too many images")
    for source in images:
        if source["type"] == "base64":
            image = picture(source["data"])
            rule(image.media_type == source["media_type"], "an image of another type")
            rule(len(source["data"]) <= 5 * 2**20, "an image of over 5 MB")
            rule(image.side <= (8000 if len(images) <= 20 else 2000), "an image is too large")
    pages = 0
    for source in (block["source"] for block in blocks if block.get("type") == "document"):
        if source["type"] == "base64":
            with suppress(pypdf.errors.PyPdfError):
                pages += len(pypdf.PdfReader(io.BytesIO(decoded(source["data"]))).pages)
    rule(pages <= 600, "too many pages")
