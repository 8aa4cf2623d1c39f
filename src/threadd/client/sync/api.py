# Generated from ../aio/api.py by `make generate`.
"""The names that the client exports."""

from threadd.client.arguments import UNSET, Fields, Filter
from threadd.client.events import Event
from threadd.client.record_changes import Change
from threadd.client.results import (
    Accepted,
    Appended,
    Artifact,
    Context,
    Diff,
    Enqueued,
    Hit,
    Passage,
    Problems,
    Record,
    Redaction,
    Relative,
    Stats,
    ThreadInfo,
    Truncated,
    Written,
)
from threadd.client.sync.client import Client, connect
from threadd.client.sync.draft import Draft
from threadd.client.sync.lease import Lease
from threadd.client.sync.manager import Manager
from threadd.client.sync.records import Records
from threadd.client.sync.scope import Scope
from threadd.client.sync.state import State
from threadd.client.sync.streams import Listing, Passages, Stream, Turns
from threadd.client.sync.thread import Thread
from threadd.client.sync.watch import Watch
from threadd.client.turns import Turn
from threadd.common.errors import (
    Conflict,
    CursorExpired,
    Error,
    InvalidInput,
    LeaseLost,
    Locked,
    NotFound,
    PermissionDenied,
    RateLimited,
    Reason,
    Unauthenticated,
    Unavailable,
)

__all__ = [
    "UNSET",
    "Accepted",
    "Appended",
    "Artifact",
    "Change",
    "Client",
    "Conflict",
    "Context",
    "CursorExpired",
    "Diff",
    "Draft",
    "Enqueued",
    "Error",
    "Event",
    "Fields",
    "Filter",
    "Hit",
    "InvalidInput",
    "Lease",
    "LeaseLost",
    "Listing",
    "Locked",
    "Manager",
    "NotFound",
    "Passage",
    "Passages",
    "PermissionDenied",
    "Problems",
    "RateLimited",
    "Reason",
    "Record",
    "Records",
    "Redaction",
    "Relative",
    "Scope",
    "State",
    "Stats",
    "Stream",
    "Thread",
    "ThreadInfo",
    "Truncated",
    "Turn",
    "Turns",
    "Unauthenticated",
    "Unavailable",
    "Watch",
    "Written",
    "connect",
]
