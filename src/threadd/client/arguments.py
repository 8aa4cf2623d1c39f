"""Turns Python arguments into the API's messages."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted

M = TypeVar("M", bound=Message)
T = TypeVar("T")

Seconds: TypeAlias = float | timedelta
# A turn's seq, or its id.
Position: TypeAlias = int | str
TurnView: TypeAlias = Literal["both", "parts", "native"]
Sort: TypeAlias = Literal["updated", "created", "message_count"]

VIEWS = {"both": "VIEW_UNSPECIFIED", "parts": "VIEW_PARTS", "native": "VIEW_NATIVE"}
SORTS = {
    "updated": "SORT_UNSPECIFIED",
    "created": "SORT_CREATED",
    "message_count": "SORT_MESSAGE_COUNT",
}


class Unset(Enum):
    UNSET = "UNSET"


# Stands for a state key or annotation without a value. None cannot, because it is JSON's null.
UNSET = Unset.UNSET


class Fields(TypedDict, total=False):
    """The fields of a thread that callers set. None leaves one as it is."""

    title: str | None
    summary: str | None
    cwd: str | None
    provider: str | None
    model: str | None
    app: str | None
    user: str | None
    tags: Sequence[str] | None
    metadata: Mapping[str, str] | None
    archived: bool | None
    ttl: Seconds | None


class Filter(TypedDict, total=False):
    """Chooses threads. A thread must pass every filter that is not None."""

    created_after: datetime | None
    created_before: datetime | None
    updated_after: datetime | None
    updated_before: datetime | None
    provider: str | None
    cwd: str | None
    app: str | None
    user: str | None
    tags: Sequence[str] | None
    metadata: Mapping[str, str] | None
    archived: bool | None
    contains: str | None
    cwd_contains: str | None
    contains_both: bool | None
    waiting: bool | None
    annotations: Mapping[str, Any] | None
    annotated: Sequence[str] | None


def build(kind: type[M], /, **fields: Any) -> M:
    """Build a message from the fields that are not None. InvalidInput names a bad field."""
    given = {name: value for name, value in fields.items() if value is not None}
    for name in given.keys() - kind.DESCRIPTOR.fields_by_name.keys():
        known = ", ".join(kind.DESCRIPTOR.fields_by_name)
        raise InvalidInput(f"{quoted(name)} is not one of {known}")
    try:
        return _construct(kind, given)
    except (TypeError, ValueError, OverflowError, AttributeError):
        for name, value in given.items():
            try:
                _construct(kind, {name: value})
            except (TypeError, ValueError, OverflowError, AttributeError) as error:
                why = _wanted(kind, name) if "bad argument type" in str(error) else error
                raise InvalidInput(f"{name} cannot be {quoted(str(value))}: {why}") from None
        raise


def seconds(span: Seconds) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else span


def position(name: str, place: Position | None) -> dict[str, Any]:
    """The field `name` for a seq, or `name_id` for a turn's id."""
    if place == "":
        raise InvalidInput(f"{name} cannot be an empty turn id")
    return {f"{name}_id" if isinstance(place, str) else name: place}


def span(first: Position | None, last: Position | None) -> v1.Range:
    return build(v1.Range, **position("first", first), **position("last", last))


def choice(name: str, chosen: str, options: Mapping[str, T]) -> T:
    if chosen not in options:
        raise InvalidInput(f"{name} cannot be {quoted(str(chosen))}: use {', '.join(options)}")
    return options[chosen]


def json_values(values: Mapping[str, Any] | None, kind: str = "state value") -> dict[str, str]:
    return {
        key: jsontext.dumps(value, f"the {kind} {quoted(str(key))}")
        for key, value in (values or {}).items()
    }


def _wanted(kind: type[Message], name: str) -> str:
    """Say what type a text field takes, since protobuf's own error does not."""
    field = kind.DESCRIPTOR.fields_by_name[name]
    if field.message_type:
        return "its text must be given as str, in keys and values alike"
    return "it takes a list of str" if isinstance(field.default_value, list) else "it takes a str"


def _construct(kind: type[M], fields: Mapping[str, Any]) -> M:
    return kind(**{name: _wire(kind, name, value) for name, value in fields.items()})


def _wire(kind: type[Message], name: str, value: Any) -> Any:
    if isinstance(value, datetime):
        moment = Timestamp()
        moment.FromDatetime(value.astimezone())  # a naive time is local, as elsewhere in Python
        return moment
    if name == "annotations":
        return json_values(value, "annotation")
    if name in ("ttl", "period") and not isinstance(value, Duration):
        duration = Duration()
        duration.FromTimedelta(timedelta(seconds=seconds(value)))
        return duration
    if isinstance(value, str) and isinstance(
        kind.DESCRIPTOR.fields_by_name[name].default_value, list
    ):
        raise TypeError("it takes a list")  # protobuf would take each letter for an item
    return value
