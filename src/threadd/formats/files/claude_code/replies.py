"""Counts each reply once, though all its lines, and other files too, repeat its usage."""

from threadd import v1
from threadd.formats.files import logs, values
from threadd.formats.files.model import Charge, NeedsWholeFile
from threadd.formats.messages.fields import Json

# A tail may go on with this many of the latest replies.
_REMEMBERED = 4
# Anthropic's ids are longer. A gateway may number its replies, so a shorter id proves nothing.
_UNIQUE_ID_CHARACTERS = 16


class Replies:
    def __init__(self, memory: Json | None = None) -> None:
        # By id, a reply's key and the counts that were taken from its lines before this reading.
        self._known: Json = dict(memory or {})
        self._lines: dict[str, list[v1.Turn]] = {}

    def add(self, id: str, record: Json, turn: v1.Turn) -> None:
        if id not in self._known:
            content = None if len(id) >= _UNIQUE_ID_CHARACTERS else record["message"].get("content")
            self._known[id] = [values.digest(id, content), [0] * len(logs.COUNTS)]
        self._lines.setdefault(id, []).append(turn)

    def settle(self, copies: set[str]) -> dict[str, Charge]:
        """Turn each reply's running usage into increments. `copies` are ids of turns.

        The total cannot go on one line, because the others may come with a later import.
        """
        charges: dict[str, Charge] = {}
        for id, turns in self._lines.items():
            key, before = self._known[id]
            totals = [getattr(turns[-1].usage, name) for name in logs.COUNTS]
            for name, counted, total in zip(logs.COUNTS, before, totals, strict=True):
                if total < counted:
                    raise NeedsWholeFile
                for turn in turns:
                    added = max(0, min(getattr(turn.usage, name), total) - counted)
                    setattr(turn.usage, name, added)
                    counted += added
            self._known[id] = [key, totals]
            if any(totals):
                charges |= {turn.id: Charge(key, turn.id in copies) for turn in turns}
        return charges

    def memory(self) -> Json:
        return dict(list(self._known.items())[-_REMEMBERED:])
