"""What calls return. The proto describes each field."""

from datetime import datetime, timedelta
from typing import Any

from threadd import v1
from threadd.client.turns import Turn
from threadd.client.views import View, parse_json


class ThreadInfo(View[v1.Thread]):
    """A thread's fields at one moment."""

    _shown = ("id", "title", "turn_count")

    id: str
    uid: str
    fingerprint: str
    title: str
    title_generated: bool
    summary: str
    cwd: str
    provider: str
    model: str
    app: str
    user: str
    tags: list[str]
    metadata: dict[str, str]
    archived: bool
    ttl: timedelta | None
    created_at: datetime
    updated_at: datetime
    last_turn_at: datetime | None
    turn_count: int
    message_count: int
    first_message: str
    usage: v1.Usage
    is_running: bool
    lineage: v1.Lineage | None
    version: int
    head: str
    inbox_count: int
    unanswered: bool
    waiting: bool
    redacted_up_to: int | None


class Appended(View[v1.AppendResponse]):
    """Where appended turns went, and the thread afterwards."""

    seqs: list[int]
    added: int
    turn_count: int
    head: str
    version: int


class Truncated(View[v1.TruncateResponse]):
    """What a truncation removed, and the thread afterwards."""

    removed_count: int
    removed: list[Turn]
    turn_count: int
    head: str
    version: int


class Enqueued(View[v1.EnqueueResponse]):
    """How many turns were added to the inbox, and how many it then had."""

    added: int
    inbox_count: int


class Accepted(list[Turn]):
    """The turns that moved from the inbox into the history.

    `unanswered` says whether to reply. It is also true if a holder that died left turns unanswered.
    """

    def __init__(self, turns: list[Turn], proto: v1.AcceptResponse) -> None:
        super().__init__(turns)
        self.head = proto.head
        self.unanswered = proto.unanswered


class Hit(View[v1.Hit]):
    """A thread that matches a search."""

    _shown = ("rank", "thread")

    thread: ThreadInfo
    rank: int
    score: float
    title: list[v1.Piece]
    summary: list[v1.Piece]
    turns: list[v1.TurnHit]


class Passage(View[v1.Passage]):
    """A turn that may answer a question, with its neighbours. `text` is ready for a prompt."""

    _shown = ("rank", "thread", "turns")

    thread: ThreadInfo
    rank: int
    score: float
    seq: int
    turns: list[Turn]
    excerpted: list[int]
    text: str
    estimated_tokens: int


class Relative(View[v1.Relative]):
    """A member of a family of forks. `thread` is None if it was deleted."""

    _shown = ("id", "thread")

    id: str
    uid: str
    lineage: v1.Lineage | None
    thread: ThreadInfo | None


class Diff(View[v1.DiffResponse]):
    """How many turns two threads share, and the turns that only one has."""

    shared: int
    left: v1.Range | None
    right: v1.Range | None


class Artifact(View[v1.Artifact]):
    """A stored file, and the reference through which it was reached."""

    _shown = ("id", "name", "media_type", "size")

    id: str
    short_code: str
    size: int
    sha256: str
    media_type: str
    width: int
    height: int
    name: str
    tool_call_id: str
    created_at: datetime


class Record(View[v1.Record]):
    """Bytes under a key."""

    _shown = ("key", "version")

    key: bytes
    value: bytes
    version: int
    expires_at: datetime | None


class Written(View[v1.WriteRecordsResponse]):
    """How many records each change touched, and the version of those that were set."""

    counts: list[int]
    version: int


class Redaction(View[v1.Redaction]):
    """What was rewritten in one thread, user, app or namespace, and what was `left`."""

    scope: v1.Scope
    seqs: list[int]
    places: list[str]
    left: list[str]


class Stats(View[v1.StatsResponse]):
    """The daemon and its store."""

    version: str
    format_version: int
    pid: int
    started_at: datetime
    store: str
    threads: int
    turns: int
    disk_bytes: int
    freeing: bool
    warnings: list[str]
    listen: str
    http: str
    semantic: v1.SemanticStatus | None


class Problems(list[v1.Problem]):
    """What is damaged in the store. `verified` says how much was checked."""

    verified: v1.Verified


class Context(dict[str, Any]):
    """The fields of a model's request, to pass as `**context`, and how they were chosen."""

    def __init__(self, proto: v1.ContextResponse) -> None:
        super().__init__(parse_json(proto.request))
        self.proto = proto
        self.estimated_tokens = proto.estimated_tokens
        self.omitted = list(proto.omitted)
        self.replaced = list(proto.replaced)
        self.repairs = list(proto.repairs)
        self.head = proto.head
        self.over_budget = proto.over_budget
        self.ends_with_assistant = proto.ends_with_assistant
        self.window = proto.window
