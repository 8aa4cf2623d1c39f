"""A session for the OpenAI Agents SDK: one thread, with a turn for each item."""

# ruff: noqa: E402
from threadd.integrations._shared import AnyClient, Clients, require

require("agents", "openai-agents")

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Unpack, cast

from agents import TResponseInputItem
from agents.memory import (
    SessionABC,
    SessionSettings,
    await_session_mutation,
    coerce_session_settings,
    resolve_session_limit,
)
from agents.memory.session import _CompactionSnapshot
from pydantic_core import from_json

from threadd import v1
from threadd.aio import Conflict, Error, Fields, InvalidInput, NotFound
from threadd.common import jsontext
from threadd.common.request_ids import new_request_id
from threadd.formats import messages
from threadd.integrations._history import Tail, json_bytes, prose, read_shown

__all__ = ["ThreaddSession"]

_TAG = "openai-agents"
_ITEM = "openai-responses"
# The format of anything else that the SDK stores, such as an encrypted envelope.
_OTHER = "openai-agents"
_FORMATS = (_ITEM, _OTHER)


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
        return _items((await self._read(limit)).turns) if items is None else items

    # Through this alias the Runner learns the limit, and drops outputs whose calls were cut off.
    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if not items:
            return
        request = self._request(items)
        try:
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

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[TResponseInputItem], bool] | None = None
    ) -> _CompactionSnapshot | None:
        """The SDK's hook for automatic compaction. Turns have no gaps, so no prefix is pruned."""
        if self._is_overridden():
            return None
        tail = await self._read(limit)

        async def replace_suffix(start: int, output: list[TResponseInputItem]) -> bool:
            if start >= len(tail.turns):
                return False
            try:
                await self._append(self._request(output, tail.turns[start].seq - 1, tail.head))
            except (Conflict, NotFound):
                return False
            return True

        return _CompactionSnapshot(_items(tail.turns), tail.is_whole, replace_suffix)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's hook for manual compaction, which would otherwise clear and then add."""
        if self._is_overridden():
            return False
        await self._append(self._request(items, keep=0))
        return True

    def _is_overridden(self) -> bool:
        """Whether a subclass transforms items, in which case the hooks must not bypass it."""
        kind, base = type(self), ThreaddSession
        return kind.add_items is not base.add_items or kind.get_items is not base.get_items

    async def _own_items(self, limit: int | None) -> list[TResponseInputItem] | None:
        """Parse each page as it arrives. Return None if another program wrote any turn."""
        request = v1.ReadRequest(thread_id=self.session_id, last=limit, view=v1.View.VIEW_NATIVE)
        items: list[TResponseInputItem] = []
        async with (await self._clients.aio()).stream(request) as pages:
            async for page in pages:
                own = [native.data for t in page.turns if (native := t.native).format in _FORMATS]
                if len(own) < len(page.turns):
                    return None
                items += _parsed(own)
        return items

    async def _read(self, limit: int | None) -> Tail:
        try:
            return await read_shown(await self._clients.aio(), self.session_id, _FORMATS, limit)
        except NotFound:
            return Tail([], "", is_whole=True)

    def _request(
        self, items: list[TResponseInputItem], keep: int | None = None, head: str = ""
    ) -> v1.AppendRequest:
        return v1.AppendRequest(
            request_id=new_request_id(),
            thread_id=self.session_id,
            turns=map(_turn, items),
            keep=keep,
            expected_head=head,
        )

    async def _append(self, request: v1.AppendRequest) -> None:
        try:
            await self._send(request)
        except InvalidInput:
            # The parts may have taken it past a limit. The daemon can derive them itself.
            for turn in request.turns:
                turn.ClearField("parts")
            await self._send(request)

    async def _send(self, request: v1.AppendRequest) -> None:
        db = await self._clients.aio()
        try:
            await db.call(request)
        except NotFound:
            if request.expected_head:
                raise
            tags = [_TAG, *(self._fields.get("tags") or ())]
            await db.thread(self.session_id, create=True, **(self._fields | {"tags": tags}))
            await db.call(request)

    async def _pop(self) -> TResponseInputItem | None:
        while (tail := await self._read(1)).turns:
            with suppress(Conflict):
                if await self._truncate(keep=tail.turns[0].seq - 1, head=tail.head):
                    return _items(tail.turns)[0]
        return None

    async def _truncate(self, keep: int, head: str = "") -> bool:
        """False if there is no thread."""
        request = v1.TruncateRequest(thread_id=self.session_id, keep=keep, expected_head=head)
        try:
            await (await self._clients.aio()).call(request)
        except NotFound:
            return False
        return True


def _turn(item: TResponseInputItem) -> v1.Turn:
    """Parsing shows the item's format. Its parts go too, so the daemon need not parse again."""
    data = json_bytes(item)
    try:
        turn, format = messages.parse(_ITEM, data), _ITEM
    except InvalidInput:
        turn, format = v1.Turn(), _OTHER
    native = turn.native
    native.format, native.data = format, data
    return turn


def _items(turns: list[v1.Turn]) -> list[TResponseInputItem]:
    return _parsed(map(_item_json, turns))


def _parsed(texts: Iterable[bytes]) -> list[TResponseInputItem]:
    """Parsing one array, with the SDK's own dependency, takes a third of the time of each item."""
    array = b"[%b]" % b",".join(texts)
    try:
        return cast(list[TResponseInputItem], from_json(array, cache_strings="keys"))
    except ValueError:  # It refuses lone surrogates and deep nesting, which an item may have.
        return cast(list[TResponseInputItem], jsontext.loads_plain(array))


def _item_json(turn: v1.Turn) -> bytes:
    native = turn.native
    if native.format in _FORMATS:
        return native.data
    return json_bytes({"role": turn.role, "content": prose(turn)})
