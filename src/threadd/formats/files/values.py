"""Helpers for file readers: they derive ids, and read times and text in their many spellings."""

import hashlib
import operator
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

T = TypeVar("T")

# This prefix starts the id of every turn whose source gives it none.
DERIVED = "import-"

_NUMBER = re.compile(r"\d{1,20}(\.\d{1,20})?", re.ASCII)
# RFC 3339, and the looser forms of SQLite and of Go's `Time.String`.
_TIME = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<clock>\d\d:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:Z|UTC|(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [\w+-]+)?)?(?: M=\S+)?",
    re.ASCII,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 10**9
# A larger number is read in a smaller unit: it is after the year 5000 as seconds, and only 1973 as
# milliseconds.
_MAX_SECONDS = 10**11
_TITLE_CHARACTERS = 60


def digest(*values: Any) -> str:
    """Hash JSON values, ignoring their spacing, escapes and key order."""
    return hashlib.sha256(jsontext.canonical(values).encode()).hexdigest()[:24]


def follow(turn: v1.Turn, before: v1.Turn | None, identity: Any) -> v1.Turn:
    """Give a turn an id that stands for its identity and for every turn before it."""
    turn.id = DERIVED + digest(before.id if before else "", identity)
    return turn


def chain(turns: Iterable[tuple[v1.Turn, Any]]) -> list[v1.Turn]:
    """Give ids to a sequence of (turn, identity) pairs, with `follow`."""
    chained: list[v1.Turn] = []
    for turn, identity in turns:
        chained.append(follow(turn, chained[-1] if chained else None, identity))
    return chained


def keep(turn: v1.Turn, format: str, record: Any, written: bytes | None = None) -> v1.Turn:
    """Keep a parsed record as the turn's native form, in the file's own text if that is given."""
    native = turn.native
    native.format, native.data = format, written or jsontext.encoded(record)
    return turn


def record_of(turn: v1.Turn) -> Any:
    """The turn's native form, parsed."""
    try:
        return jsontext.loads(turn.native.data, f"the native form of turn {turn.seq}")
    except InvalidInput as error:
        raise InvalidInput(f"{error}; export it as threadd") from None


def array(holder: Json, key: str) -> list[Any]:
    """An array that must be there, though it may be null, as Go writes an empty one."""
    value = holder.get(key, False)
    if value is not None and not isinstance(value, list):
        raise fields.wrong(key, holder.get(key), "an array")
    return value or []


def each(holder: Json, key: str, read: Callable[[Json], T]) -> list[T]:
    """Read each object in an array, and name the one that is wrong."""
    results = []
    for index, value in enumerate(array(holder, key)):
        if not isinstance(value, dict):
            raise fields.wrong(f"{key}[{index}]", value, "an object")
        try:
            results.append(read(value))
        except InvalidInput as error:
            raise InvalidInput(f"{key}[{index}]: {error}") from None
    return results


def is_pair(key: str, value: Any) -> bool:
    """Whether a thread's metadata can hold this key and value unchanged."""
    return bool(key) and isinstance(value, str) and jsontext.well_formed(key + value) == key + value


def split_pairs(holder: Json, key: str) -> tuple[dict[str, str], Json]:
    """An optional object as the pairs that metadata can hold, and the others."""
    given = fields.optional_child(holder, key)
    pairs = {key: value for key, value in given.items() if is_pair(key, value)}
    return pairs, without(given, *pairs)


def emptied(record: Json, **left: Any) -> Json:
    """Copy a record, replacing its non-empty values with those in `left`. No key is added."""
    return {key: left.get(key, value) if value else value for key, value in record.items()}


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def label(holder: Any, *keys: str) -> str:
    """The first of the keys that holds text or a whole number; for ids, names and titles."""
    for key in keys if isinstance(holder, dict) else ():
        value = holder.get(key)
        if type(value) is int or (isinstance(value, str) and value.strip()):
            return jsontext.well_formed(str(value))
    return ""


def kind(holder: Any, key: str) -> str:
    """A role or a type, which may be in any letter case."""
    if isinstance(holder, dict) and key not in holder:
        return ""
    return label(holder, key).strip().lower()


def with_plain_types(message: Json) -> Json:
    """Lower-case the `type` of a message and its blocks. Returns the same object if unchanged."""
    changed: Json = {}
    # The AI SDK's types of these two kinds end in a name that an app chose.
    is_named = str(message.get("type")).startswith(("tool-", "data-"))
    if (plain := kind(message, "type")) and plain != message["type"] and not is_named:
        changed["type"] = plain
    for key in ("content", "parts"):
        if isinstance(blocks := message.get(key), list):
            respelled = [with_plain_types(b) if isinstance(b, dict) else b for b in blocks]
            if any(map(operator.is_not, respelled, blocks)):
                changed[key] = respelled
    return message | changed if changed else message


def thread_fields(**given: Any) -> v1.ThreadFields:
    """Fields in which whatever is empty stays unset."""
    return v1.ThreadFields(**{name: value for name, value in given.items() if value})


def title(words: str) -> str:
    """A title from a person's words, for a first message that a tool wrapped in text of its own."""
    text = " ".join(words[: 100 * _TITLE_CHARACTERS].split())
    return text if len(text) <= _TITLE_CHARACTERS else f"{text[: _TITLE_CHARACTERS - 1].rstrip()}…"


def time(holder: Json, *keys: str) -> int:
    """Nanoseconds since 1970 from the first key that has a time, else 0. No zone means UTC."""
    for key in keys:
        if (value := holder.get(key)) is None:
            continue
        try:
            nanos = _nanos(value.strip().upper() if isinstance(value, str) else value)
        except (ValueError, ArithmeticError):
            raise InvalidInput(
                f"{key} {quoted(str(value))} is no time; give RFC 3339, such as"
                " 2026-01-31T09:00:00Z, or seconds or milliseconds since 1970"
            ) from None
        if nanos > 0:
            return nanos
    return 0


def stamp(turn: v1.Turn, nanos: int) -> None:
    if nanos:
        turn.created_at.seconds, turn.created_at.nanos = divmod(nanos, _SECOND)


def _nanos(value: Any) -> int:
    if value == "":
        return 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = Decimal(value)
    if type(value) in (int, Decimal) and abs(value) < _MAX_SECONDS * _SECOND:
        unit = _SECOND
        while abs(value) * unit >= _MAX_SECONDS * _SECOND:
            unit //= 1000
        return int(value * unit)
    if not isinstance(value, str) or not (found := _TIME.fullmatch(value)):
        raise ValueError(value)
    text = f"{found['day']}T{found['clock'] or '00:00'}{found['offset'] or 'Z'}"
    seconds = (datetime.fromisoformat(text).astimezone(UTC) - _EPOCH) // timedelta(seconds=1)
    return seconds * _SECOND + int((found["fraction"] or "")[:9].ljust(9, "0"))
