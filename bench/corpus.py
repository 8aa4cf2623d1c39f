"""Any amount of conversation for a benchmark, made by varying a few megabytes of samples."""

import json
import random
import re
import string
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from bench import invented

Message = dict[str, Any]

_SLOT = "\ue000"
# Matches what may vary between copies: an id, hash or code, or a word of prose.
_VARIABLE = re.compile(
    r"(?<![\w\\])(?P<id>(?=\w*\d)(?=\w*[A-Za-z])\w{6,})|(?<= )[a-z]{4,}(?= )", re.ASCII
)
_STRUCTURE = {"type", "role", "media_type", "model"}
_ALPHABETS = (string.digits, "abcdef", string.ascii_lowercase[6:], string.ascii_uppercase)
_REPLACED_WORDS = 0.1


class Template:
    """Lines of JSON. Each copy has new ids throughout, and other words for a tenth of the prose."""

    def __init__(self, records: list[Any], chance: random.Random) -> None:
        self._chance = chance
        # For each slot, the id that it held, or "" if it held a word of prose.
        self._slots: list[str] = []
        lines = (
            json.dumps(self._marked(r), ensure_ascii=False, separators=(",", ":")) for r in records
        )
        self._fixed = "".join(line + "\n" for line in lines).split(_SLOT)

    def copy(self) -> str:
        chance = self._chance
        shuffled = "".join("".join(chance.sample(letters, len(letters))) for letters in _ALPHABETS)
        ids = " ".join(self._slots).translate(str.maketrans("".join(_ALPHABETS), shuffled))
        words = iter(invented.words(chance, self._slots.count("")))
        fills = [fill or next(words) for fill in ids.split(" ")] if self._slots else []
        return "".join(chain.from_iterable(zip(self._fixed, [*fills, ""], strict=True)))

    def _marked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v if k in _STRUCTURE else self._marked(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self._marked(item) for item in value]
        if isinstance(value, str):
            return _VARIABLE.sub(self._slot, value.replace(_SLOT, ""))
        return value

    def _slot(self, match: re.Match[str]) -> str:
        if not match["id"] and self._chance.random() > _REPLACED_WORDS:
            return match[0]
        self._slots.append(match["id"] or "")
        return _SLOT


class Corpus:
    def __init__(self, data: Path) -> None:
        self._data = data
        self._airline = data / "openai-chat" / "airline.jsonl"
        self.is_real = self._airline.exists()
        self._chance = random.Random(0)

    @cached_property
    def originals(self) -> list[list[Message]]:
        """Customers' talks with an airline's agent, as OpenAI chat messages."""
        if not self.is_real:
            return [invented.chat(self._chance) for _ in range(200)]
        return [record["messages"] for record in _records(self._airline)]

    @cached_property
    def _chats(self) -> list[Template]:
        return [Template([chat], self._chance) for chat in self.originals]

    def write_chats(self, path: Path, turns: int) -> int:
        """Write conversations, one a line, up to at least `turns`; return how many they have."""
        written = 0
        with path.open("w", encoding="utf-8") as file:
            for original, template in cycle(zip(self.originals, self._chats, strict=True)):
                if written >= turns:
                    break
                file.write(template.copy())
                written += len(original)
        return written

    def messages(self) -> Iterator[Message]:
        """An endless stream of messages, without the system prompts."""
        for template in cycle(self._chats):
            yield from json.loads(template.copy())[1:]

    def items(self, count: int) -> list[Message]:
        """Messages as the OpenAI Agents SDK keeps them."""
        return list(islice(chain.from_iterable(map(_as_items, self.messages())), count))

    def write_transcripts(self, folder: Path, size: int) -> int:
        """Write Claude Code transcripts up to at least `size` bytes; return how many they have."""
        if self.is_real:
            sessions = [_records(p) for p in sorted(self._data.glob("claude-code/**/*.jsonl"))]
        else:
            sessions = [invented.transcript(self._chance) for _ in range(8)]
        written = 0
        for number, template in enumerate(cycle([Template(s, self._chance) for s in sessions])):
            if written >= size:
                break
            written += (folder / f"{number}.jsonl").write_bytes(template.copy().encode())
        return written


def _records(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _as_items(message: Message) -> Iterator[Message]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
    elif role == "user":
        yield {"role": role, "content": content}
    elif content:
        block = {"type": "output_text", "text": content, "annotations": []}
        yield {"type": "message", "role": role, "status": "completed", "content": [block]}
    for call in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}
