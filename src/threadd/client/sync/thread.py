# Generated from ../aio/thread.py by `make generate`.
"""A handle on one thread."""

import math
import os
import socket
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, Unpack

from threadd import v1
from threadd.client.arguments import (
    UNSET,
    VIEWS,
    Fields,
    Position,
    Seconds,
    TurnView,
    build,
    choice,
    json_values,
    position,
    seconds,
    span,
)
from threadd.client.results import (
    Accepted,
    Appended,
    Context,
    Diff,
    Enqueued,
    Redaction,
    Relative,
    ThreadInfo,
    Truncated,
)
from threadd.client.sync import redaction
from threadd.client.sync.connection import Connection
from threadd.client.sync.draft import Draft
from threadd.client.sync.lease import Lease
from threadd.client.sync.scope import Scope
from threadd.client.sync.streams import Stream, Turns
from threadd.client.sync.watch import Watch
from threadd.client.transport import Deadline
from threadd.client.turns import DEFAULT_FORMAT, Appendable, Turn, record_window, turns_of
from threadd.common.request_ids import new_request_id


class Thread(Scope):
    """A thread, by id. It sends the lease that it holds with its writes."""

    def __init__(self, connection: Connection, id: str, created: bool = False) -> None:
        super().__init__(connection, build(v1.Scope, thread_id=id))
        self.id = id
        # Whether the call that gave this handle made the thread.
        self.created = created
        self._lease: Lease | None = None
        # The window of the last stable Context, until a reply has recorded it.
        self._window = ""

    def __repr__(self) -> str:
        return f"Thread({self.id!r})"

    @property
    def lease(self) -> Lease | None:
        """The lease that this handle took and has not released. It may be `lost`."""
        return None if self._lease is None or self._lease.released else self._lease

    def info(self) -> ThreadInfo:
        return ThreadInfo((self._connection.call(v1.GetRequest(thread_id=self.id))).thread)

    def update(
        self,
        *,
        remove_tags: Sequence[str] = (),
        remove_metadata: Sequence[str] = (),
        clear_ttl: bool = False,
        add_usage: v1.Usage | None = None,
        expected_version: int | None = None,
        updated_at: datetime | None = None,
        request_id: str | None = None,
        **fields: Unpack[Fields],
    ) -> ThreadInfo:
        """Set the named fields, add `tags`, and set the pairs in `metadata`. The rest stays."""
        request = build(
            v1.UpdateRequest,
            request_id=request_id,
            thread_id=self.id,
            fields=build(v1.ThreadFields, **fields),
            remove_tags=remove_tags,
            remove_metadata=remove_metadata,
            clear_ttl=clear_ttl,
            add_usage=add_usage,
            expected_version=expected_version,
            updated_at=updated_at,
        )
        return ThreadInfo((self._connection.call(request)).thread)

    def delete(self, *, force: bool = False, request_id: str | None = None) -> bool:
        """Delete it, and say whether it existed. `force` overrides another's lease."""
        request = build(v1.DeleteRequest, request_id=request_id, thread_id=self.id, force=force)
        reply = self._connection.call(request) if force else self._write(request)
        if lease := self.lease:
            lease.release()
        return bool(reply.existed)

    def append(
        self,
        *messages: Appendable,
        format: str = DEFAULT_FORMAT,
        expected_head: str | None = None,
        keep: Position | None = None,
        rewind_state: bool = False,
        skip_reused_ids: bool = False,
        updated_at: datetime | None = None,
        request_id: str | None = None,
    ) -> Appended:
        """Append Turns, or messages in `format`, atomically. With `keep`, truncate first."""
        request = build(
            v1.AppendRequest,
            request_id=request_id,
            thread_id=self.id,
            turns=turns_of(messages, format),
            expected_head=expected_head,
            rewind_state=rewind_state,
            skip_reused_ids=skip_reused_ids,
            updated_at=updated_at,
            **position("keep", keep),
        )
        answers = self._window and record_window(request.turns, self._window)
        appended = Appended(self._write(request))
        if answers:
            self._window = ""
        return appended

    def turns(
        self,
        *,
        start: Position | None = None,
        end: Position | None = None,
        last: int | None = None,
        view: TurnView = "both",
    ) -> Turns:
        """The turns from `start` to `end`, both included, or the `last` few of those."""
        # The API reads an end of 0 as the end of the thread, so ask for no turns instead.
        if end == 0:
            last = 0
        request = build(
            v1.ReadRequest,
            thread_id=self.id,
            range=span(start, end),
            last=last,
            view=choice("view", view, VIEWS),
        )
        return Turns(self._connection, request, lambda page: map(Turn, page.turns))._open()

    def truncate(
        self,
        *,
        keep: Position | None = None,
        pop: int | None = None,
        rewind_state: bool = False,
        return_removed: bool = False,
        expected_head: str | None = None,
        request_id: str | None = None,
    ) -> Truncated:
        """Keep the turns up to `keep`, or take `pop` turns off the end."""
        request = build(
            v1.TruncateRequest,
            request_id=request_id,
            thread_id=self.id,
            pop=pop,
            rewind_state=rewind_state,
            return_removed=return_removed,
            expected_head=expected_head,
            **position("keep", keep),
        )
        return Truncated(self._write(request))

    def redact(
        self, *texts: str, turn: Position | None = None, dry_run: bool = False
    ) -> list[Redaction]:
        """Replace texts, or one turn's whole content, with a marker: here, and in forks' copies."""
        fields = {"thread_id": self.id, "dry_run": dry_run, **position("turn", turn)}
        return redaction.redact(self._connection, texts, **fields)

    def annotate(
        self, turn: Position, name: str, value: Any, *, request_id: str | None = None
    ) -> None:
        """Set a turn's annotation to a JSON value or, with UNSET, delete it. It needs no lease."""
        request = build(
            v1.AnnotateRequest,
            request_id=request_id,
            thread_id=self.id,
            values=None if value is UNSET else json_values({name: value}, "annotation"),
            delete_names=[name] if value is UNSET else None,
            **position("turn", turn),
        )
        self._connection.call(request)

    def enqueue(
        self,
        *messages: Appendable,
        format: str = DEFAULT_FORMAT,
        skip_reused_ids: bool = False,
        request_id: str | None = None,
    ) -> Enqueued:
        """As `append`, but to the inbox. It needs no lease, and leaves the head alone."""
        request = build(
            v1.EnqueueRequest,
            request_id=request_id,
            thread_id=self.id,
            turns=turns_of(messages, format),
            skip_reused_ids=skip_reused_ids,
        )
        return Enqueued(self._connection.call(request))

    def inbox(self) -> list[Turn]:
        """The turns that wait in the inbox, oldest first. Their `seq` is 0."""
        request = v1.ReadInboxRequest(thread_id=self.id)
        return Stream(self._connection, request, lambda page: map(Turn, page.turns)).all()

    def accept(self, *, request_id: str | None = None) -> Accepted:
        """Move all that waits in the inbox to the end of the history, and return it."""
        reply = self._write(build(v1.AcceptRequest, request_id=request_id, thread_id=self.id))
        if not reply.HasField("range"):
            return Accepted([], reply)
        turns = self.turns(start=reply.range.first, end=reply.range.last)
        return Accepted(turns.all(), reply)

    def context(
        self,
        format: str = DEFAULT_FORMAT,
        *,
        max_tokens: int | None = None,
        max_turns: int | None = None,
        stable: bool = False,
        cache: bool | Literal["5m", "1h"] = False,
        end_with_user: bool = False,
        at: Position | None = None,
    ) -> Context:
        """The history as the fields of a valid request in `format`, within the budgets.

        `stable` keeps its start the same between calls, and `cache` places Anthropic's cache marks.
        After a `stable` request, `append` records its `window` in the next reply with thinking.
        With `at`, the history is taken to end with that turn.
        """
        request = build(
            v1.ContextRequest,
            thread_id=self.id,
            format=format,
            max_tokens=max_tokens,
            max_turns=max_turns,
            stable=stable,
            cache="5m" if cache is True else cache or None,
            end_with_user=end_with_user,
            **position("at", at),
        )
        context = Context(self._connection.call(request))
        if context.window:
            self._window = context.window if stable else ""
        return context

    def lock(
        self,
        *,
        holder: str | None = None,
        ttl: Seconds | None = None,
        wait: bool | Seconds = False,
        preempt: bool = False,
        on_lost: Callable[[], object] | None = None,
        request_id: str | None = None,
    ) -> Lease:
        """Take the lease, or raise Locked. `wait` is how long to stand in line; True is forever."""
        request = build(
            v1.LockRequest,
            request_id=request_id,
            thread_id=self.id,
            holder=f"pid {os.getpid()} on {socket.gethostname()}" if holder is None else holder,
            ttl=ttl,
            preempt=preempt,
        )
        limit = math.inf if wait is True else seconds(wait)
        self._lease = lease = Lease._acquire(self._connection, request, limit, on_lost)
        return lease

    def watch(
        self, *, cursor: str | None = None, view: TurnView = "both", timeout: float | None = None
    ) -> Watch:
        """The thread's changes after `cursor`, or from now, and its drafts."""
        chosen = choice("view", view, VIEWS)
        request = build(v1.WatchRequest, thread_id=self.id, cursor=cursor, view=chosen)
        return Watch(self._connection, request, timeout)._open()

    def draft(
        self, *, author: str | None = None, id: str | None = None, lease_token: str | None = None
    ) -> Draft:
        """Begin a reply whose fragments the thread's watchers see.

        `lease_token` is for a lease that another handle or process holds.
        """
        header = build(
            v1.PublishRequest,
            thread_id=self.id,
            draft_id=id or new_request_id(),
            author=author,
            lease_token=lease_token,
        )
        return Draft(self._connection, header, self._write)

    def fork(
        self,
        at: Position | None = None,
        *,
        id: str | None = None,
        unsaved: Sequence[Appendable] | None = None,
        format: str = DEFAULT_FORMAT,
        drop_keys: Sequence[str] = (),
        with_records: bool = False,
        initiator: v1.Initiator | None = None,
        created_at: datetime | None = None,
        request_id: str | None = None,
        **fields: Unpack[Fields],
    ) -> "Thread":
        """A thread that shares the turns up to `at`. `unsaved` messages make it a live snapshot."""
        request = build(
            v1.CreateForkRequest,
            request_id=request_id,
            source_id=self.id,
            id=id,
            mode=None if unsaved is None else "live_snapshot",
            turns=turns_of(unsaved or (), format),
            drop_keys=drop_keys,
            with_records=with_records,
            initiator=initiator,
            fields=build(v1.ThreadFields, **fields),
            created_at=created_at,
            **position("at", at),
        )
        reply = self._connection.call(request)
        return Thread(self._connection, reply.thread.id, created=True)

    def lineage(self) -> list[Relative]:
        """The thread's ancestors, from the one it was forked from up to the root."""
        request = v1.LineageRequest(thread_id=self.id)
        ancestors: list[Relative] = []
        while True:
            page = self._connection.call(request)
            ancestors += map(Relative, page.ancestors)
            if not page.resume_token:
                return ancestors
            request.resume_token = page.resume_token

    def tree(self) -> Stream[Relative]:
        """Every thread that shares this one's root, depth first from the root."""
        request = v1.TreeRequest(thread_id=self.id)
        family = Stream(self._connection, request, lambda page: map(Relative, page.relatives))
        return family._open()

    def diff(self, other: "Thread | str") -> Diff:
        """Compare this thread, as the left side, with another."""
        right = other.id if isinstance(other, Thread) else other
        request = build(v1.DiffRequest, left_id=self.id, right_id=right)
        return Diff(self._connection.call(request))

    def _write(self, request: Any, deadline: Deadline | None = None) -> Any:
        if lease := self.lease:
            return lease._send(request, deadline)
        return self._connection.call(request, deadline)
