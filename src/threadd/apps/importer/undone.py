"""Hides the turns that a tool undid by removing them from its history. They stay readable."""

from itertools import groupby

from threadd import v1
from threadd.apps.importer.history import History
from threadd.formats.files import Conversation, logs, values

_REASON = "undone"


def events(history: History, source: Conversation, missing: list[v1.Turn]) -> list[v1.Turn]:
    """The events to append before the `missing` turns, one for each run that the source lacks.

    Only a source that has gone on shows that it dropped something. Any other may be an old copy.
    """
    if not (source.drops_undone and missing):
        return []
    held = [turn for _, turn in history.turns.values()]
    times = (turn.created_at.ToNanoseconds() for turn in held if _is_imported(turn))
    if 0 < source.updated < max(times, default=0):
        return []
    present = {turn.id for turn in source.turns}
    found = []
    for is_gone, run in groupby(held, lambda t: _is_imported(t) and t.id not in present):
        first, last = (ids := [turn.id for turn in run])[0], ids[-1]
        event = v1.Turn(role="event", replaces=v1.Range(first_id=first, last_id=last))
        logs.implied(event, missing[0], _REASON).id = values.DERIVED + values.digest(first, last)
        if is_gone and event.id not in history.turns:
            found.append(event)
    return found


def _is_imported(turn: v1.Turn) -> bool:
    """Whether the turn came from a source, and not from someone here or from this module."""
    return turn.id.startswith(values.DERIVED) and turn.metadata.get(logs.IMPLIED) != _REASON
