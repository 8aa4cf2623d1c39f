# Generated from ../aio/manager.py by `make generate`.
"""Manager, which holds a chat program's current conversation and saves it."""

import builtins
import logging
import os
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, Unpack

import grpc
import platformdirs

from threadd import v1
from threadd.client.arguments import Fields, Filter, Seconds, build, seconds
from threadd.client.methods import copy_of
from threadd.client.results import ThreadInfo
from threadd.client.spool import Spool, load_write
from threadd.client.sync import runtime
from threadd.client.sync.client import Client
from threadd.client.sync.connection import Closing, Connection
from threadd.client.sync.delivery import deliver
from threadd.client.sync.thread import Thread
from threadd.client.transport import DEFAULT_TIMEOUT, Target
from threadd.client.turns import DEFAULT_FORMAT, Appendable, Turn, turn_of
from threadd.common.errors import Error, InvalidInput, Locked, Unavailable
from threadd.common.jsontext import well_formed
from threadd.common.request_ids import new_request_id
from threadd.formats import messages

# Unsaved messages are safe in the spool, so a call need not retry for long.
_RETRY_SECONDS = 0.5
_SHORTEST_AUTOSAVE_RETRY = 0.5
_LONGEST_AUTOSAVE_RETRY = 30.0

log = logging.getLogger("threadd")


class Manager(Closing):
    """Holds a current conversation, whose new messages wait on disk until they are saved.

    `autosave` is the delay between adding a message and saving it. `app` and `user` are set on new
    conversations, and limit what `list` and `continue_last` find.
    """

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        namespace: str | None = None,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        credentials: grpc.ChannelCredentials | None = None,
        app: str | None = None,
        user: str | None = None,
        format: str = DEFAULT_FORMAT,
        autosave: Seconds | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        messages.check_format(format, messages.READERS)
        targets = Target.find(address, namespace, token, credentials)
        self._connection = Connection(targets, timeout, _RETRY_SECONDS)
        self._client = Client(self._connection)
        self._connected = False
        self._spool = Spool(Path(cache_dir or platformdirs.user_cache_dir("threadd")), targets)
        self._owner: dict[str, Any] = {"app": app, "user": user}
        self._format = format
        self._current: Thread | None = None
        # The current conversation as last seen, for when the daemon is down.
        self._messages: builtins.list[Turn] = []
        self._rejections: builtins.list[Error] = []
        self._delay = None if autosave is None else seconds(autosave)
        self._timer: runtime.Background | None = None
        self._autosave_retry = 0.0
        self._closed = False
        # Take `_saving` before `_adding`. They are separate so that adding never waits for a save.
        self._saving = runtime.Mutex()
        self._adding = runtime.Mutex()

    def __enter__(self) -> Self:
        self._try_flush()
        return self

    @property
    def pending(self) -> int:
        """How many of this manager's writes are not yet saved."""
        return len(self._spool.own())

    def start_new(self, **fields: Unpack[Fields]) -> Thread:
        """Begin a conversation, by default in this directory. The daemon may be down."""
        with self._adding:
            thread = self._begin(dict(fields))
        self._try_flush()
        self._raise_rejection()
        return thread

    def continue_thread(self, id: str) -> Thread:
        """Continue the conversation with this id or fingerprint."""
        self._flush()
        thread = self._client.thread(id)
        self._load(thread, switch=True)
        return thread

    def continue_last(self, *, here: bool = False) -> Thread | None:
        """Continue the last changed conversation; with `here`, the last in this directory."""
        last = self.list(limit=1, archived=False, cwd=_cwd() if here else None)
        return self.continue_thread(last[0].id) if last else None

    def current(self) -> Thread:
        """The current conversation, begun if there is none, and saved if the daemon is up."""
        with self._adding:
            thread = self._current or self._begin({})
        self._try_flush()
        return thread

    def add_message(self, message: Appendable, *, format: str | None = None) -> Turn:
        """Add to the current conversation. Once this returns, the message outlives this program."""
        messages.check_format(format := format or self._format, messages.READERS)
        turn = copy_of(turn_of(message, format))
        turn.id = turn.id or str(uuid.uuid4())
        if not turn.HasField("created_at"):
            turn.created_at.GetCurrentTime()
        shown = _as_stored(turn)
        with self._adding:
            thread = self._current or self._begin({})
            append = v1.AppendRequest(
                request_id=new_request_id(), thread_id=thread.id, turns=[turn]
            )
            self._queue(v1.Write(append=append))
            self._messages.append(shown)
        return shown

    def get_messages(self) -> builtins.list[Turn]:
        """The current conversation without events. Unsaved messages come last, with `seq` 0."""
        if self._current:
            with suppress(Unavailable):
                self._load(self._current, switch=False)
        return [turn for turn in self._messages if turn.role != "event"]

    def list(
        self, *, limit: int | None = None, **filter: Unpack[Filter]
    ) -> builtins.list[ThreadInfo]:
        """Conversations, the last changed first."""
        self._flush()
        chosen: dict[str, Any] = {**self._owner, **filter}
        listing = self._client.list(limit=limit, **chosen)
        return listing.all()

    def save(self) -> None:
        """Send the pending writes. They stay pending if this raises Unavailable or Locked."""
        locked = self._flush()
        self._raise_rejection()
        if locked:
            raise locked

    def close(self) -> None:
        """Save if possible. What remains is delivered by the next Manager."""
        if self._closed:
            return
        try:
            if self.pending and (locked := self._flush()):
                raise locked
        except (Unavailable, Locked) as error:
            log.warning("%d unsaved writes wait for the next run: %s", self.pending, error)
        finally:
            with self._saving, self._adding:
                self._closed = True
                if self._timer:
                    self._timer.stop()
                self._spool.close()
            self._client.close()
        self._raise_rejection()

    def _begin(self, fields: dict[str, Any]) -> Thread:
        create = v1.CreateRequest(
            request_id=new_request_id(),
            id=str(uuid.uuid4()),
            fields=build(v1.ThreadFields, **{"cwd": _cwd(), **self._owner, **fields}),
            exist_ok=True,
        )
        create.created_at.GetCurrentTime()
        self._queue(v1.Write(create=create))
        self._current, self._messages = Thread(self._connection, create.id, created=True), []
        return self._current

    def _queue(self, write: v1.Write) -> None:
        if self._closed:
            raise InvalidInput("the manager is closed; make another")
        self._spool.add(write)
        if self._delay is not None and self._timer is None:
            self._autosave_retry = 0
            self._timer = runtime.Background(self._delay, self._autosave)

    def _load(self, thread: Thread, switch: bool) -> None:
        with self._saving:
            self._connect()
            is_pending = any(load_write(path).create.id == thread.id for path in self._spool.own())
            stored = [] if is_pending else list(thread.turns())
            ids = {turn.id for turn in stored}
            with self._adding:
                if switch or self._current is thread:
                    appends = (load_write(path).append for path in self._spool.own())
                    waiting = [item.turns[0] for item in appends if item.thread_id == thread.id]
                    stored += [_as_stored(turn) for turn in waiting if turn.id not in ids]
                    self._current, self._messages = thread, stored

    def _connect(self) -> None:
        if not self._connected:
            self._connection.open()
            self._connected = True

    def _flush(self) -> Locked | None:
        """Send orphaned writes, then ours. Return the error if a lock holds any of ours back."""
        locked: dict[str, Locked] = {}
        with self._saving:
            if self._closed:
                raise Unavailable("the manager is closed; make another")
            self._connect()
            with closing(self._spool.orphaned()) as orphans:
                deliver(self._spool, orphans, self._send, locked, _log_rejection)
            own = self._spool.own()
            deliver(self._spool, own, self._send, locked, self._rejections.append)
            waiting = (load_write(path).append.thread_id for path in self._spool.own())
            return next((locked[id] for id in waiting if id in locked), None) if locked else None

    def _try_flush(self) -> None:
        with suppress(Unavailable):
            self._flush()

    def _send(self, request: Any) -> Any:
        thread = self._current
        if thread and thread.lease and getattr(request, "thread_id", None) == thread.id:
            return thread.lease._send(request)
        try:
            return self._connection.call(request)
        except InvalidInput:
            if thread and getattr(request, "id", None) == thread.id:
                self._current, self._messages = None, []  # the daemon refused to create the thread
            raise

    def _autosave(self) -> float | None:
        try:
            stuck = self._flush() is not None
        except Error:  # the next save() will raise the error to the caller
            stuck = True
        longer = min(self._autosave_retry * 2, _LONGEST_AUTOSAVE_RETRY)
        self._autosave_retry = max(longer, _SHORTEST_AUTOSAVE_RETRY) if stuck else 0
        with self._adding:
            if self.pending and not self._closed:
                return max(self._delay or 0, self._autosave_retry)
            self._timer = None
            return None

    def _raise_rejection(self) -> None:
        if self._rejections:
            first, *others = self._rejections
            self._rejections.clear()
            for other in others:
                first.add_note(f"also: {other}")
            raise first


def _as_stored(turn: v1.Turn) -> Turn:
    """Parse the turn as the daemon will, so that a bad message is refused when it is added."""
    if turn.parts or not messages.is_readable(turn):
        return Turn(turn)
    derived = messages.parse(turn.native.format, turn.native.data)
    derived.MergeFrom(turn)
    return Turn(derived)


def _cwd() -> str:
    return well_formed(os.getcwd())


def _log_rejection(error: Error) -> None:
    log.warning("a write left by an earlier run was refused: %s", error)
