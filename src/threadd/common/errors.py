"""The errors that the daemon raises and clients re-raise, and the one table that pairs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import ClassVar


class Reason(StrEnum):
    """Why a call failed. `ErrorReason` in the proto describes each; none is ever renamed."""

    INVALID_INPUT = "INVALID_INPUT"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    THREAD_NOT_FOUND = "THREAD_NOT_FOUND"
    TURN_NOT_FOUND = "TURN_NOT_FOUND"
    ARTIFACT_NOT_FOUND = "ARTIFACT_NOT_FOUND"
    STATE_KEY_NOT_FOUND = "STATE_KEY_NOT_FOUND"
    THREAD_EXISTS = "THREAD_EXISTS"
    TURN_ID_REUSED = "TURN_ID_REUSED"
    REQUEST_ID_REUSED = "REQUEST_ID_REUSED"
    HEAD_MOVED = "HEAD_MOVED"
    VERSION_MOVED = "VERSION_MOVED"
    STATE_MISMATCH = "STATE_MISMATCH"
    RECORD_MISMATCH = "RECORD_MISMATCH"
    LOCKED = "LOCKED"
    LEASE_LOST = "LEASE_LOST"
    CURSOR_EXPIRED = "CURSOR_EXPIRED"
    UNAVAILABLE = "UNAVAILABLE"
    OVERLOADED = "OVERLOADED"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    TOKEN_EXISTS = "TOKEN_EXISTS"
    RATE_LIMITED = "RATE_LIMITED"
    DISK_FULL = "DISK_FULL"
    DAMAGED = "DAMAGED"
    INTERNAL = "INTERNAL"


class Error(Exception):
    """Any failure of threadd. Branch on the class or on `reason`, never on the message."""

    _default_reason: ClassVar[Reason] = Reason.INTERNAL

    def __init__(
        self, message: str, reason: str | None = None, metadata: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.reason: str = reason or self._default_reason
        self.metadata = metadata or {}


class InvalidInput(Error):
    """The request is malformed or past a limit. Nothing changed."""

    _default_reason = Reason.INVALID_INPUT


class NotFound(Error):
    """The thread, turn, artifact or state key does not exist."""

    _default_reason = Reason.THREAD_NOT_FOUND


class Conflict(Error):
    """The store is not as the request expected. Nothing changed."""

    _default_reason = Reason.HEAD_MOVED


class Locked(Error):
    """Someone else holds the thread's lease; `metadata` has `holder` and `expires_at`."""

    _default_reason = Reason.LOCKED


class LeaseLost(Locked):
    """The caller's own lease lapsed or was taken over."""

    _default_reason = Reason.LEASE_LOST


class CursorExpired(Error):
    """The log no longer reaches back to the cursor. Read again, and watch from there."""

    _default_reason = Reason.CURSOR_EXPIRED


class Unavailable(Error):
    """The daemon cannot serve now. A write may have happened; retry it with its request id."""

    _default_reason = Reason.UNAVAILABLE


class RateLimited(Unavailable):
    """The token has made too many calls of late. Nothing changed."""

    _default_reason = Reason.RATE_LIMITED

    @property
    def retry_after(self) -> float:
        """The seconds after which the daemon will take the call."""
        return float(self.metadata.get("retry_after", 1))


class Unauthenticated(Error):
    """The call came over the network with no token, or one that is unknown, expired or revoked."""

    _default_reason = Reason.UNAUTHENTICATED


class PermissionDenied(Error):
    """The token does not reach this namespace, or does not allow this call. Nothing changed."""

    _default_reason = Reason.PERMISSION_DENIED


# Each reason's class and gRPC status. Statuses are names, so that the core need not import gRPC.
TABLE: dict[str, tuple[type[Error], str]] = {
    Reason.INVALID_INPUT: (InvalidInput, "INVALID_ARGUMENT"),
    Reason.OUT_OF_RANGE: (InvalidInput, "OUT_OF_RANGE"),
    Reason.LIMIT_EXCEEDED: (InvalidInput, "INVALID_ARGUMENT"),
    Reason.THREAD_NOT_FOUND: (NotFound, "NOT_FOUND"),
    Reason.TURN_NOT_FOUND: (NotFound, "NOT_FOUND"),
    Reason.ARTIFACT_NOT_FOUND: (NotFound, "NOT_FOUND"),
    Reason.STATE_KEY_NOT_FOUND: (NotFound, "NOT_FOUND"),
    Reason.THREAD_EXISTS: (Conflict, "ALREADY_EXISTS"),
    Reason.TURN_ID_REUSED: (Conflict, "ALREADY_EXISTS"),
    Reason.REQUEST_ID_REUSED: (Conflict, "ALREADY_EXISTS"),
    Reason.HEAD_MOVED: (Conflict, "ABORTED"),
    Reason.VERSION_MOVED: (Conflict, "ABORTED"),
    Reason.STATE_MISMATCH: (Conflict, "ABORTED"),
    Reason.RECORD_MISMATCH: (Conflict, "ABORTED"),
    Reason.LOCKED: (Locked, "FAILED_PRECONDITION"),
    Reason.LEASE_LOST: (LeaseLost, "FAILED_PRECONDITION"),
    Reason.CURSOR_EXPIRED: (CursorExpired, "OUT_OF_RANGE"),
    Reason.UNAVAILABLE: (Unavailable, "UNAVAILABLE"),
    Reason.OVERLOADED: (Unavailable, "UNAVAILABLE"),
    Reason.UNAUTHENTICATED: (Unauthenticated, "UNAUTHENTICATED"),
    Reason.PERMISSION_DENIED: (PermissionDenied, "PERMISSION_DENIED"),
    Reason.TOKEN_EXISTS: (Conflict, "ALREADY_EXISTS"),
    Reason.RATE_LIMITED: (RateLimited, "RESOURCE_EXHAUSTED"),
    Reason.DISK_FULL: (Unavailable, "RESOURCE_EXHAUSTED"),
    Reason.DAMAGED: (Error, "DATA_LOSS"),
    Reason.INTERNAL: (Error, "INTERNAL"),
}


def failure(reason: str, message: str, /, **metadata: str) -> Error:
    """The error for a reason. A reason from a newer daemon gives the base class."""
    kind = TABLE[reason][0] if reason in TABLE else Error
    return kind(message, reason, metadata)


def quoted(text: str) -> str:
    """Quote a caller's text for an error message: shortened, with control codes escaped."""
    return repr(text if len(text) <= 80 else text[:79] + "…")


def needs_extra(feature: str, extra: str) -> str:
    """The message for a feature whose optional libraries are not installed."""
    remedy = f"run `pip install '.[{extra}]'` in threadd's source folder"
    return f"{feature} needs the extra `{extra}`: {remedy}"


@contextmanager
def importing_extra(feature: str, extra: str) -> Iterator[None]:
    """Refuse the feature if an import in the block fails."""
    try:
        yield
    except ImportError as error:
        raise InvalidInput(f"{needs_extra(feature, extra)} ({error})") from None
