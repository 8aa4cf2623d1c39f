"""Read-only views that show the fields of protobuf messages as Python values."""

from collections.abc import Mapping
from datetime import UTC
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_args

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput

M = TypeVar("M", bound=Message)


class View(Generic[M]):
    """Shows each field of `proto` as a Python value. Subclasses declare the types.

    Times are aware datetimes, maps are dicts, and what is absent is None.
    """

    __slots__ = ("proto",)
    _by_message: ClassVar[dict[type, type["View[Any]"]]] = {}
    _shown: ClassVar[tuple[str, ...]] = ()

    def __init__(self, proto: M) -> None:
        self.proto = proto

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            View._by_message[get_args(base)[0]] = cls

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and bool(self.proto == other.proto)

    def __repr__(self) -> str:
        names = self._shown or [field.name for field, _ in self.proto.ListFields()]
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"

    if not TYPE_CHECKING:  # hidden from type checkers, so that they catch a misspelt field

        def __getattr__(self, name: str) -> Any:
            field = None if name == "proto" else self.proto.DESCRIPTOR.fields_by_name.get(name)
            if field is None:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            value = getattr(self.proto, name)
            absent = field.has_presence and not self.proto.HasField(name)
            # An absent Usage is shown as zeros instead of None.
            return None if absent and not isinstance(value, v1.Usage) else _python(value)


def _python(value: Any) -> Any:
    if isinstance(value, str | int | float | bytes):
        return value
    if isinstance(value, Timestamp):
        return value.ToDatetime(UTC)
    if isinstance(value, Duration):
        return value.ToTimedelta()
    if isinstance(value, Message):
        view = View._by_message.get(type(value))
        return view(value) if view else value
    return dict(value) if isinstance(value, Mapping) else [_python(item) for item in value]


def parse_json(text: str | bytes, subject: str = "the value") -> Any:
    """Parse JSON into plain values, with a Decimal only where a float would lose digits."""
    try:
        if not isinstance(text, str):
            text = text.decode(jsontext.detect_encoding(text), "surrogatepass")
        return _DECODER.decode(text)
    except ValueError as error:
        raise InvalidInput(f"{subject} is not JSON: {error}") from None


def parse_values(values: Mapping[str, str]) -> dict[str, Any]:
    return {key: parse_json(values[key]) for key in sorted(values)}


def _number(digits: str) -> float | Decimal:
    rounded, exact = float(digits), Decimal(digits)
    return rounded if Decimal(repr(rounded)) == exact else exact


_DECODER = jsontext.PlainDecoder(parse_float=_number)
