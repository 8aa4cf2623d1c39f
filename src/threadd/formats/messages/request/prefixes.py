"""Names all that an Anthropic request holds, to tell later whether a reply still follows it."""

import hashlib

from threadd.common import jsontext
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import cache_marks

_THINKING = ("thinking", "redacted_thinking")
_DIGITS = 16


class Prefix:
    """What the API binds a thinking block to: all else before it, and the previous such block."""

    def __init__(self, system: str | list[Json]) -> None:
        self._digest = hashlib.sha256()
        self._signature = ""
        self.add({"role": "system", "content": system})

    def add(self, message: Json) -> None:
        role, content = message["role"], message.get("content") or ()
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] in _THINKING:
                self._signature = str(block.get("signature") or block.get("data"))
                continue
            block = cache_marks.unmarked(block)
            is_plain = len(block) == 2 and block["type"] == "text"
            text = block["text"] if is_plain else jsontext.dumps(block)
            self._digest.update(f"{role} {is_plain} {len(text)} {text}".encode())

    @property
    def name(self) -> str:
        thinking = hashlib.sha256(self._signature.encode())
        return f"{self._digest.hexdigest()[:_DIGITS]}.{thinking.hexdigest()[:_DIGITS]}"


def name_of(request: Json) -> str:
    prefix = Prefix(request.get("system", ""))
    for message in request["messages"]:
        prefix.add(message)
    return prefix.name


def differ_only_in_thinking(name: str, other: str) -> bool:
    return name[:_DIGITS] == other[:_DIGITS]
