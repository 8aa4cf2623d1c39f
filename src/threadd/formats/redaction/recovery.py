"""Works out what was redacted, by comparing a redacted turn with the source that it came from.

The store keeps no trace of a redacted text. But an importer holds the source, and so can keep the
text out of whatever else that repeats it: a summary, a title, a branch.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.redaction import turns
from threadd.formats.redaction.redactor import MARKER, Redactor, is_json

_FEWEST_CHARACTERS = 3
# Of a turn that is gone whole, a text this long is looked for everywhere, as is a shorter one with
# a digit. Any other, such as "Yes, please", would match what has nothing to do with the turn.
_DISTINCT_CHARACTERS, _DISTINCT_WITH_A_DIGIT = 24, 6


class Recovered:
    """The texts that were redacted, as far as they are known. It is false while none is."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._redactor: Redactor | None = None

    def __bool__(self) -> bool:
        return bool(self._texts)

    @property
    def redactor(self) -> Redactor:
        self._redactor = self._redactor or Redactor(self._texts)
        return self._redactor

    def compare(self, stored: v1.Turn, source: v1.Turn) -> None:
        """Learn from a stored turn and its original."""
        if not stored.redacted:
            return
        blanked = deepcopy(source)
        turns.blank(blanked)
        if _content(stored) == _content(blanked) and (
            MARKER in str(_content(stored)) or stored.native == blanked.native
        ):
            found = list(filter(_is_distinct, _replaced(_content(stored), _content(source))))
        else:
            found = list(_replaced(_everything(stored), _everything(source)))
        if new := {t for t in found if len(t.strip()) >= _FEWEST_CHARACTERS and MARKER not in t}:
            self._texts |= new
            self._redactor = None


def keeping_markers(held: Any, new: Any) -> Any:
    """The new JSON value, except where the held one has a string that was redacted."""
    if isinstance(held, dict) and isinstance(new, dict):
        return {key: keeping_markers(held.get(key), value) for key, value in new.items()}
    if isinstance(held, list) and isinstance(new, list):
        return [*map(keeping_markers, held, new), *new[len(held) :]]
    return held if isinstance(held, str) and MARKER in held else new


def _is_distinct(text: str) -> bool:
    has_digit = any(map(str.isdigit, text))
    return len(text) >= (_DISTINCT_WITH_A_DIGIT if has_digit else _DISTINCT_CHARACTERS)


def _content(turn: v1.Turn) -> list[list[str]]:
    return [
        [part.text, part.reasoning.text, part.tool_call.arguments, part.tool_result.text]
        for part in turn.parts
    ]


def _everything(turn: v1.Turn) -> list[Any]:
    native = turn.native.data.decode(errors="replace")
    return [_content(turn), native, turn.author, dict(turn.metadata), dict(turn.state_delta)]


def _replaced(held: Any, original: Any) -> Iterator[str]:
    """What the original has in each place where the held value has the marker."""
    if isinstance(held, dict) and isinstance(original, dict):
        for key in held.keys() & original.keys():
            yield from _replaced(held[key], original[key])
    elif isinstance(held, list) and isinstance(original, list):
        for pair in zip(held, original, strict=False):
            yield from _replaced(*pair)
    elif isinstance(held, str) and MARKER in held and isinstance(original, str | int):
        if held.lstrip().startswith(("{", "[", '"')) and is_json(held) and is_json(str(original)):
            texts = held, str(original)
            yield from _replaced(*(jsontext.loads(text, "", len(text)) for text in texts))
        else:
            yield from _gaps(held.split(MARKER), str(original))


def _gaps(pieces: list[str], original: str) -> list[str]:
    """The texts between the pieces in the original, or none if that does not have them in order."""
    first, *middle, last = pieces
    if not (original.startswith(first) and original.endswith(last)):
        return []
    rest, gaps = original[len(first) : len(original) - len(last)], []
    for piece in middle:
        if (end := rest.find(piece, _FEWEST_CHARACTERS)) < 0:
            return []
        gaps.append(rest[:end])
        rest = rest[end + len(piece) :]
    return [*gaps, rest]
