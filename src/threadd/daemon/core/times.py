"""Times and durations as nanoseconds."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from threadd.common.errors import InvalidInput

SECOND = 10**9
_YEARS_1_TO_9999 = range(-62_135_596_800, 253_402_300_800)
_CENTURY = 100 * 365 * 24 * 3600 * SECOND
LAST = _YEARS_1_TO_9999.stop * SECOND - 1


def nanos(time: Timestamp | Duration) -> int:
    return time.seconds * SECOND + time.nanos


def assign(target: Timestamp | Duration, nanoseconds: int) -> None:
    target.seconds, target.nanos = divmod(nanoseconds, SECOND)


def text(nanoseconds: int) -> str:
    time = Timestamp()
    assign(time, nanoseconds)
    return time.ToJsonString()


def checked(time: Timestamp, subject: str) -> int:
    if time.seconds not in _YEARS_1_TO_9999 or not 0 <= time.nanos < SECOND:
        raise InvalidInput(f"{subject} is not a time in the years 1 to 9999")
    return nanos(time)


def checked_duration(duration: Duration, subject: str) -> int:
    if not (0 <= nanos(duration) <= _CENTURY and 0 <= duration.nanos < SECOND):
        raise InvalidInput(f"{subject} must be a duration from zero to 100 years")
    return nanos(duration)


def optional(request: Message, field: str, subject: str = "") -> int | None:
    """The checked time in a field that the request may leave out."""
    return checked(getattr(request, field), subject or field) if request.HasField(field) else None
