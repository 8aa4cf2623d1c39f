"""Which parts of a turn are searched, and how much a match in each counts."""

import math
import re
from collections.abc import Iterator

from threadd import v1
from threadd.common.jsontext import loads_plain, well_formed
from threadd.common.search import words

TITLE_WEIGHT = 5.0
SUMMARY_WEIGHT = 3.5
_PROSE_WEIGHTS = {"user": 3.0, "assistant": 2.2}
_CALL_WEIGHT = 1.3
_LEAST_WEIGHT = 1.0  # Tool output and system prompts have this weight.
_USUAL_CHARACTERS = 200

_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]){1,1000}')
# Coding agents send command output and reminders as user turns, wrapped in these tags.
_INJECTED = re.compile(
    r"\s*<(system-reminder|task-notification|(local-command|bash)-(stdout|stderr|caveat)|ide_\w+"
    r"|environment_context|user_instructions|subagent_notification)>"
)


def searchable(turn: v1.Turn) -> tuple[str, float]:
    """The turn's text, and the mean of its parts' weights, weighted by their lengths."""
    texts, length, weighted = [], 0, 0.0
    for text, weight in _texts(turn):
        if text:
            texts.append(text)
            length += len(text)
            weighted += len(text) * weight
    if not length:
        return "", _LEAST_WEIGHT
    return words.without_terminal_codes("\n".join(texts)), weighted / length


def strength(weight: float, characters: int) -> float:
    """How much a word counts for Recall: 1 in a sentence or two that either side said.

    A longer text has more words by chance. It also repeats those that matter, which Recall does
    not count, so length costs less here than in BM25.
    """
    said = min(weight / _PROSE_WEIGHTS["assistant"], 1.0)
    return said / math.sqrt((1 + characters / _USUAL_CHARACTERS) / 2)


def is_prose(weight: float) -> bool:
    """Whether a text of this weight is more than tool traffic or a system prompt."""
    return weight > (_CALL_WEIGHT + _PROSE_WEIGHTS["assistant"]) / 2


def _texts(turn: v1.Turn) -> Iterator[tuple[str, float]]:
    for part in turn.parts:
        match part.WhichOneof("kind"):
            case "text":
                role = "tool" if _is_injected(part.text) else turn.role
                yield part.text, _PROSE_WEIGHTS.get(role, _LEAST_WEIGHT)
            case "tool_call":
                yield f"{part.tool_call.name} {_unescaped(part.tool_call.arguments)}", _CALL_WEIGHT
            case "tool_result":
                result = part.tool_result
                yield _unescaped(result.text or result.structured), _LEAST_WEIGHT


def _is_injected(text: str) -> bool:
    """Whether a program wrote the whole text. A person's words may follow a reminder's end tag."""
    return _INJECTED.match(text) is not None and text.rstrip().endswith(">")


def _unescaped(text: str) -> str:
    r"""Decode JSON's escapes, so that `one\ntwo` holds "two" and `\u00e9` is a letter."""
    if "\\" not in text:
        return text
    try:
        loads_plain(text, strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return text
    return well_formed(_JSON_ESCAPE.sub(lambda escapes: loads_plain(f'"{escapes[0]}"'), text))
