"""The SDK's items as turns, and back."""

from collections.abc import Iterable, Sequence
from typing import cast

from agents import TResponseInputItem
from pydantic_core import from_json

from threadd import InvalidInput, v1
from threadd.common import jsontext
from threadd.formats import messages
from threadd.integrations._history import json_bytes, prose
from threadd.integrations._replaces import rewrite, visible

_ITEM = "openai-responses"
# The format of anything else that the SDK stores, such as an encrypted envelope.
_OTHER = "openai-agents"
FORMATS = (_ITEM, _OTHER)
# The metadata key that tells the session's replacements from another program's summaries.
_REPLACEMENT = "openai-agents.replacement"


def is_own(turn: v1.Turn) -> bool:
    if turn.HasField("replaces"):
        return _REPLACEMENT in turn.metadata
    return turn.native.format in FORMATS


def turn_of(item: TResponseInputItem) -> v1.Turn:
    """Parsing shows the item's format. Its parts go too, so the daemon need not parse again."""
    data = json_bytes(item)
    try:
        turn, format = messages.parse(_ITEM, data), _ITEM
    except InvalidInput:
        turn, format = v1.Turn(role="event"), _OTHER
    native = turn.native
    native.format, native.data = format, data
    return turn


def items_in(turns: Iterable[v1.Turn]) -> list[TResponseInputItem]:
    return parsed(map(_item_json, turns))


def parsed(texts: Iterable[bytes]) -> list[TResponseInputItem]:
    """Parsing one array, with the SDK's own dependency, takes a third of the time of each item."""
    array = b"[%b]" % b",".join(texts)
    try:
        return cast(list[TResponseInputItem], from_json(array, cache_strings="keys"))
    except ValueError:  # It refuses lone surrogates and deep nesting, which an item may have.
        return cast(list[TResponseInputItem], jsontext.loads_plain(array))


def replacement(
    history: Sequence[v1.Turn], start: int | None, items: Iterable[TResponseInputItem]
) -> list[v1.Turn]:
    """The turns that put `items` in place of the item with the seq `start` and all after it.

    Without a `start`, they replace every item.
    """
    shown = [turn for *_, turn in visible(history, is_own) if turn.role != "event" or is_own(turn)]
    kept = shown[: 0 if start is None else [turn.seq for turn in shown].index(start)]
    copies = (v1.Turn(role=turn.role, parts=turn.parts, native=turn.native) for turn in kept)
    wanted = [(_item_json(turn), turn) for turn in (*copies, *map(turn_of, items))]
    held = {turn.seq: _item_json(turn) for turn in shown}
    added = rewrite(history, held, wanted, is_own)
    for turn in added:
        if turn.HasField("replaces"):
            turn.metadata[_REPLACEMENT] = ""
        if not turn.native.format:
            turn.ClearField("native")
    return added


def _item_json(turn: v1.Turn) -> bytes:
    native = turn.native
    if native.format in FORMATS:
        return native.data
    return json_bytes({"role": turn.role, "content": prose(turn)})
