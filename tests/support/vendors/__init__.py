"""Whether a provider would take a request: by its SDK's types, and by its documented rules.

`check(format, request)` raises Refused, starting "TYPES" or "RULES", if it would not. Each vendor's
module names the sources of its rules.
"""

import json

from support.vendors import anthropic, gemini, openai
from support.vendors.common import Refused, rule

from threadd.common import jsontext

__all__ = ["FORMATS", "LIST_FIELD", "Refused", "check"]

FORMATS = ("openai-chat", "openai-responses", "anthropic", "gemini")
# The field of each request that lists the conversation.
LIST_FIELD = {
    "openai-chat": "messages",
    "openai-responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
}
_SYSTEM_FIELD = {"anthropic": "system", "gemini": "system_instruction"}
_CHECKS = {
    "openai-chat": openai.check_chat,
    "openai-responses": openai.check_responses,
    "anthropic": anthropic.check,
    "gemini": gemini.check,
}


def check(format, request, *, strict=False, prefill=True):
    """`strict` is for the vendor's own server and newest model, and not a server that copies it.

    Without `prefill`, the model is one that refuses to continue its own message.
    """
    text = jsontext.dumps(request)
    request = json.loads(text)
    rule(set(request) - {_SYSTEM_FIELD.get(format)} == {LIST_FIELD[format]}, "unknown fields")
    try:
        size = len(json.dumps(request, ensure_ascii=False).encode())
    except UnicodeEncodeError:
        raise Refused("TYPES: half of a surrogate pair") from None
    _CHECKS[format](request, size=size, strict=strict, prefill=prefill)
