"""The SDK's `Session`, over one thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Unpack

from agents import RunContextWrapper, RunHooks, RunResultStreaming, StreamEvent, TResponseInputItem
from agents.memory import (
    SessionABC,
    SessionSettings,
    await_session_mutation,
    coerce_session_settings,
    resolve_session_limit,
)
from agents.memory.session import _CompactionSnapshot

from threadd import v1
from threadd.aio import Client, Conflict, Error, Fields, InvalidInput, NotFound
from threadd.common import held_leases
from threadd.common.request_ids import new_request_id
from threadd.integrations._drafts import Drafts
from threadd.integrations._fields import fill_in, given
from threadd.integrations._history import Tail, read, read_shown
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.openai_agents._items import (
    FORMATS,
    is_own,
    items_in,
    parsed,
    replacement,
    turn_of,
)
from threadd.integrations.openai_agents._runs import Stream, UsageHooks, usage_of

_TAG = "openai-agents"

# The session whose next `add_items` replaces its history.
_replacing: ContextVar["ThreaddSession | None"] = ContextVar("threadd.replacing", default=None)


class ThreaddSession(SessionABC):
    """Keeps a session in the thread `session_id`, which the first item creates from `fields`."""

    def __init__(
        self,
        session_id: str,
        *,
        client: AnyClient | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        **fields: Unpack[Fields],
    ) -> None:
        if not (isinstance(session_id, str) and session_id):
            raise InvalidInput(f"session_id cannot be {session_id!r}: give text that is not empty")
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._clients = Clients(client)
        self._fields = fields
        self._unchecked_fields = given(**fields)
        self._stream: Stream | None = None
        # The last run whose usage `hooks` recorded, so that `stream` does not record it again.
        self._hooked: RunContextWrapper[Any] | None = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        window = self._take_history_window()
        limit = resolve_session_limit(limit, self.session_settings)
        if window is not None:
            window.limit = limit
        if limit is not None and limit <= 0:
            return []
        try:
            items = await self._own_items(limit)
        except NotFound:
            return []
        return items_in((await self._read(limit)).turns) if items is None else items

    # Through this alias the Runner learns the limit, and drops outputs whose calls were cut off.
    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if _replacing.get() is self:
            _replacing.set(None)
            while not await self._replace(None, items):
                pass
            return
        if not items:
            return
        request = self._request(map(turn_of, items))
        try:
            if self._stream and any(turn.role == "assistant" for turn in request.turns):
                await self._stream.catch_up()
            await self._append(request)
        except asyncio.CancelledError:
            # The SDK wants a cancelled write to settle first. Its helper does that in a task,
            # which is too slow for every write. The request id makes sending it again harmless.
            with suppress(Error):
                await await_session_mutation(self._append(request))
            raise

    async def pop_item(self) -> TResponseInputItem | None:
        return await await_session_mutation(self._pop())

    async def clear_session(self) -> None:
        """Empty the thread. Its fields, state and watchers stay."""
        await await_session_mutation(self._truncate(keep=0))

    def close(self) -> None:
        """Does nothing, and is here for code that closes its `SQLiteSession`."""

    def stream(self, result: RunResultStreaming) -> AsyncIterator[StreamEvent]:
        """Use in place of `result.stream_events()`, to publish drafts and record the usage."""
        # A resumed run begins with the usage of its earlier part.
        return self._publish(result, usage_of(result.context_wrapper.usage))

    def hooks(self) -> RunHooks[Any]:
        """A run's `hooks`, which add the usage of each model call to the thread."""
        return UsageHooks(self._on_usage)

    async def _publish(
        self, result: RunResultStreaming, spent_before: v1.Usage
    ) -> AsyncIterator[StreamEvent]:
        self._stream = stream = Stream(result, Drafts(await self._clients.aio(), self.session_id))
        try:
            async for event in result.stream_events():
                if event.type == "raw_response_event":
                    await stream.publish(event.data)
                yield event
        finally:
            self._stream = None
            await stream.drafts.close()
            if self._hooked is not result.context_wrapper:
                await self._add_usage(usage_of(result.context_wrapper.usage, spent_before))

    async def _on_usage(self, run: RunContextWrapper[Any], usage: v1.Usage) -> None:
        self._hooked = run
        await self._add_usage(usage)

    async def _add_usage(self, usage: v1.Usage) -> None:
        if usage.ByteSize():
            await self._write(v1.UpdateRequest(thread_id=self.session_id, add_usage=usage))

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[TResponseInputItem], bool] | None = None
    ) -> _CompactionSnapshot | None:
        """The SDK's hook for automatic compaction. Turns have no gaps, so no prefix is pruned."""
        kind, base = type(self), ThreaddSession
        if kind.add_items is not base.add_items or kind.get_items is not base.get_items:
            return None  # The snapshot would bypass a subclass that transforms items.
        tail = await self._read(limit)

        async def replace_suffix(start: int, output: list[TResponseInputItem]) -> bool:
            if start >= len(tail.turns):
                return False
            return await self._replace(tail.turns[start].seq, output, tail.head)

        return _CompactionSnapshot(items_in(tail.turns), tail.is_whole, replace_suffix)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's hook for manual compaction, which would otherwise clear and then add."""
        token = _replacing.set(self)
        try:
            await self.add_items(items)  # which a subclass may override, to transform them
        finally:
            _replacing.reset(token)
        return True

    async def _replace(
        self, start: int | None, items: list[TResponseInputItem], head: str | None = None
    ) -> bool:
        """Replace the items from the seq `start` on, or all. False if the head has moved."""
        try:
            history = await read(await self._clients.aio(), self.session_id, with_parts=True)
        except NotFound:
            history = Tail([], "", is_whole=True)
        if head not in (None, history.head):
            return False
        try:
            turns = replacement(history.turns, start, items)
            await self._append(self._request(turns, history.head))
        except (Conflict, NotFound):
            return False
        return True

    async def _own_items(self, limit: int | None) -> list[TResponseInputItem] | None:
        """Parse each page as it arrives. None if any turn is another program's, or a summary."""
        request = v1.ReadRequest(thread_id=self.session_id, last=limit, view=v1.View.VIEW_NATIVE)
        items: list[TResponseInputItem] = []
        async with (await self._clients.aio()).stream(request) as pages:
            async for page in pages:
                own = [
                    native.data
                    for turn in page.turns
                    if (native := turn.native).format in FORMATS and not turn.HasField("replaces")
                ]
                if len(own) < len(page.turns):
                    return None
                items += parsed(own)
        return items

    async def _read(self, limit: int | None) -> Tail:
        db = await self._clients.aio()
        try:
            return await read_shown(db, self.session_id, FORMATS, limit, is_own=is_own)
        except NotFound:
            return Tail([], "", is_whole=True)

    def _request(self, turns: Iterable[v1.Turn], head: str = "") -> v1.AppendRequest:
        return v1.AppendRequest(
            request_id=new_request_id(), thread_id=self.session_id, turns=turns, expected_head=head
        )

    async def _append(self, request: v1.AppendRequest) -> None:
        try:
            await self._write(request)
        except InvalidInput:
            # The parts may have taken it past a limit. The daemon can derive them itself.
            for turn in request.turns:
                if turn.native.format in FORMATS:
                    turn.ClearField("parts")
            await self._write(request)

    async def _write(self, request: v1.AppendRequest | v1.UpdateRequest) -> None:
        """Send the request, and make the thread if it is missing."""
        db = await self._clients.aio()
        if isinstance(request, v1.AppendRequest):
            request.lease_token = self._lease_token(db)
        try:
            if self._unchecked_fields:
                await fill_in(db, self.session_id, self._unchecked_fields)
                self._unchecked_fields = {}
            await db.call(request)
        except NotFound:
            if getattr(request, "expected_head", ""):
                raise
            tags = [_TAG, *(self._fields.get("tags") or ())]
            await db.thread(self.session_id, create=True, **(self._fields | {"tags": tags}))
            await db.call(request)

    async def _pop(self) -> TResponseInputItem | None:
        while (tail := await self._read(1)).turns:
            seq = tail.turns[0].seq
            with suppress(Conflict):
                # To truncate before a compaction would delete its transcript, and undo it.
                if seq <= tail.fixed:
                    is_popped = await self._replace(seq, [], tail.head)
                else:
                    is_popped = await self._truncate(seq - 1, tail.head)
                if is_popped:
                    return items_in(tail.turns)[0]
        return None

    async def _truncate(self, keep: int, head: str = "") -> bool:
        """False if there is no thread."""
        db = await self._clients.aio()
        request = v1.TruncateRequest(thread_id=self.session_id, keep=keep, expected_head=head)
        request.lease_token = self._lease_token(db)
        try:
            await db.call(request)
        except NotFound:
            return False
        return True

    def _lease_token(self, db: Client) -> str:
        return held_leases.token(db, self.session_id)
