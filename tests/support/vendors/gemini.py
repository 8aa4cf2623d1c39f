"""Google's `generateContent`.

The rules are from the types and docstrings of the `google-genai` SDK, and Google's pages on input
files and on understanding images. Where Google's platforms differ, the lower limit counts.
"""

import json
from functools import cache

import pydantic
from support.vendors.common import MB, rule, types

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif")
_NEEDS_NO_TYPE = ("https://generativelanguage.googleapis.com/", "https://www.youtube.com/")


@cache
def _adapter():
    from google.genai.types import Content

    return pydantic.TypeAdapter(list[Content])


def check(request, *, size, strict, prefill):
    with types():
        _adapter().validate_json(json.dumps([request.get("system_instruction", {})]))
        contents = _adapter().validate_json(json.dumps(request["contents"]))
    rule(size <= 20 * MB, "the request is too large")
    rule(not contents or contents[0].role == "user", "the user does not open")
    for content in contents:
        rule(content.role in ("user", "model"), "an unknown role")
        rule(content.parts, "no content")
        fields = (part.model_dump(exclude_none=True).values() for part in content.parts)
        rule(all(map(any, fields)), "empty text")
    parts = [part for content in contents for part in content.parts]
    _check_calls(contents)
    if strict:
        _check_signatures(contents)
    calls = [part.tool_call.id for part in parts if part.tool_call]
    answers = [part.tool_response.id for part in parts if part.tool_response]
    rule(sorted(calls) == sorted(answers), "server calls and results differ")
    _check_media(parts)


def _check_calls(contents):
    def tools(content, kind):
        found = filter(None, (getattr(part, kind) for part in content.parts))
        return sorted((tool.id or "", tool.name) for tool in found)

    waiting = []
    for content in contents:
        results = tools(content, "function_response")
        rule(len(results) == len(waiting), "calls and results differ")
        rule({name for _, name in results} == {name for _, name in waiting}, "names differ")
        rule({call for call in waiting if call[0]} <= set(results), "calls and results differ")
        waiting = tools(content, "function_call")
        rule(not (waiting if content.role == "user" else results), "a part from the wrong side")
    rule(not waiting, "calls and results differ")


def _check_signatures(contents):
    """The first call of each reply since the user last spoke must be signed."""
    for content in reversed(contents):
        if content.role == "user" and not all(part.function_response for part in content.parts):
            return
        call = next((part for part in content.parts if part.function_call), None)
        rule(not call or call.thought_signature, "an unsigned call")


def _check_media(parts):
    for part in parts:
        if blob := part.inline_data:
            rule(blob.mime_type and blob.data, "a file without a type or bytes")
            rule(not blob.mime_type.startswith("image/") or len(blob.data) <= 7 * MB, "over 7 MB")
        elif file := part.file_data:
            rule(file.mime_type or file.file_uri.startswith(_NEEDS_NO_TYPE), "an untyped address")
        media_type = getattr(part.inline_data or part.file_data, "mime_type", None) or ""
        is_image = media_type.startswith("image/")
        rule(not is_image or media_type in _IMAGE_TYPES, "an image of an unknown type")
