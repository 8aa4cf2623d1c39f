"""Made-up text: words to vary real conversations with, and stand-ins where there are none."""

import json
import uuid
from itertools import accumulate, product
from random import Random
from typing import Any

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
# The commonest first.
VOCABULARY = Random(0).sample(["".join(word) for word in product(_SYLLABLES, repeat=3)], 100_000)
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def words(chance: Random, count: int) -> list[str]:
    return chance.choices(VOCABULARY, cum_weights=_ZIPF, k=count)


def chat(chance: Random) -> list[dict[str, Any]]:
    """A conversation in OpenAI's chat format."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": _prose(Random(0), 600)}]
    for _ in range(chance.randint(3, 13)):
        messages.append({"role": "user", "content": _prose(chance, 20)})
        if chance.random() < 0.6:
            call_id, name = f"call_{chance.randbytes(12).hex()}", chance.choice(VOCABULARY[:12])
            function = {"name": name, "arguments": _fields(chance, 2)}
            call = {"id": call_id, "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append(
                {"role": "tool", "tool_call_id": call_id, "content": _fields(chance, 25)}
            )
        messages.append({"role": "assistant", "content": _prose(chance, 50)})
    return messages


def transcript(chance: Random) -> list[dict[str, Any]]:
    """The records of a Claude Code session."""
    session, parent, records = _uuid(chance), None, []
    for _ in range(150):
        call = {"type": "tool_use", "id": f"toolu_{chance.randbytes(12).hex()}", "name": "Read"}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": _prose(chance, 250)}
        said = [{"type": "text", "text": _prose(chance, 40)}, call | {"input": {}}]
        for role, content in (("assistant", said), ("user", [result])):
            record = {"type": role, "sessionId": session, "parentUuid": parent}
            parent = _uuid(chance)
            records.append(
                {**record, "uuid": parent, "message": {"role": role, "content": content}}
            )
    return records


def _prose(chance: Random, about: int) -> str:
    return " ".join(words(chance, chance.randint(about // 2, about * 3 // 2))) + "."


def _fields(chance: Random, count: int) -> str:
    return json.dumps({name: chance.randbytes(4).hex() for name in VOCABULARY[:count]})


def _uuid(chance: Random) -> str:
    return str(uuid.UUID(bytes=chance.randbytes(16)))
