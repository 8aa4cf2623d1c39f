"""Iterators over paged and streaming calls, which resume after a broken connection."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.client.aio import piped, runtime
from threadd.client.aio.connection import Closing, Connection
from threadd.client.cache import CACHE_BYTES, Cached
from threadd.client.methods import copy_of, method_for
from threadd.client.results import Passage, ThreadInfo
from threadd.client.transport import Deadline, log
from threadd.client.turns import Turn
from threadd.common.errors import Error, Unavailable

T = TypeVar("T")


class Pages:
    """The replies of one streaming call, over as many attempts as it takes."""

    def __init__(self, connection: Connection, request: Message) -> None:
        self.connection = connection
        self.attempts = 0
        # The daemon to which the latest attempt went.
        self.target = connection.target
        self._request: Any = copy_of(request)
        self._replies: runtime.Replies | piped.Replies | None = None
        self._resumable = True
        self._ended = False
        self.damaged = 0

    async def next(self, deadline: Deadline) -> Any:
        """The next page, or None after the last. TimeoutError if the daemon stays silent."""
        if self._resumable:
            return await self.connection.retry(self._read, deadline)
        return await self._read(deadline.left)

    def close(self) -> None:
        self._ended = True
        if replies := self._replies:
            replies.cancel()

    async def _read(self, timeout: float | None) -> Any:
        if self._ended:
            return None
        if self._replies is None:
            self.target = self.connection.target
            self._replies = self.connection.channel.stream(self._request)
            self.attempts += 1
            if self._ended:  # another thread closed the stream meanwhile
                self._replies.cancel()
        try:
            page = await self._replies.read(timeout)
        except BaseException as error:
            self._replies.cancel()
            self._replies = None
            if self._ended and isinstance(error, Unavailable):
                return None
            self._ended |= not self._resumable
            raise
        if page is None:
            self._ended = True
        else:
            self._advance(page)
        return page

    def _advance(self, page: Any) -> None:
        """Make the request ask for what follows `page`."""
        request = self._request
        if damaged := getattr(page, "damaged", 0):
            self.damaged += damaged
            log.warning("damaged threads or keys were left out (%d); run `threadd verify`", damaged)
        if hasattr(request, "resume_token"):
            request.resume_token = page.resume_token
            self._ended |= not page.resume_token
            if isinstance(request, v1.ListRequest) and request.limit:
                request.limit -= len(page.threads)
                self._ended |= not request.limit
        elif hasattr(request, "cursor"):
            request.cursor = page.cursor
        else:
            self._resumable = False


class UnaryPages(Pages):
    """The pages of a unary call, which is repeated for each page."""

    async def next(self, deadline: Deadline) -> Any:
        if self._ended:
            return None
        page = await self.connection.call(self._request, deadline)
        self._advance(page)
        return page


class CachedPages(Pages):
    """The pages of a Read of a whole thread. If it was read before, only new turns are fetched."""

    def __init__(self, connection: Connection, request: v1.ReadRequest) -> None:
        super().__init__(connection, request)
        self._key = request.thread_id, request.view
        # The pages so far, or None once it is clear that they will not be cached.
        self._received: bytearray | None = bytearray()

    async def next(self, deadline: Deadline) -> Any:
        cache = self.connection.cache
        if not (self._ended or self.attempts) and (cached := cache.get(self._key)):
            if page := await self._refresh(cached, deadline):
                self._ended = True
                return page
            cache.put(self._key, None)
        page = await super().next(deadline)
        if page is not None and (received := self._received) is not None:
            received += page.SerializeToString()
            # A resumed read may span a restore, and the validator vouches only for its last part.
            if self.attempts > 1 or len(received) > CACHE_BYTES:
                self._received = None
            elif page.validator:
                cache.put(self._key, Cached(page.validator, bytes(received)))
                self._received = None
        return page

    async def _refresh(self, cached: Cached, deadline: Deadline) -> v1.ReadResponse | None:
        """The whole thread as one page, or None if it must be read anew."""
        thread_id, view = self._request.thread_id, self._request.view
        request = v1.ReadNewRequest(thread_id=thread_id, view=view, validator=cached.validator)
        try:
            reply = await self.connection.call(request, deadline)
        except Unavailable:
            raise
        except Error:
            return None  # The Read gives the error, or works on a daemon that lacks ReadNew.
        if not reply.HasField("page"):
            return None
        pages = cached.pages + reply.page.SerializeToString()
        self.connection.cache.put(
            self._key, Cached(reply.page.validator, pages) if reply.page.turns else cached
        )
        page = v1.ReadResponse.FromString(pages)
        page.resume_token = ""
        return page


def _pages_of(connection: Connection, request: Message) -> Pages:
    if isinstance(request, v1.ReadRequest) and not (
        request.range.ByteSize() or request.HasField("last") or request.resume_token
    ):
        return CachedPages(connection, request)
    return (Pages if method_for(request).server_streaming else UnaryPages)(connection, request)


class Stream(Closing, Generic[T]):
    """An iterator over what a call streams. Close it to stop early."""

    def __init__(
        self,
        connection: Connection,
        request: Message,
        unpack: Callable[[Any], Iterable[T]],
        timeout: float | None = None,
    ) -> None:
        self._pages = _pages_of(connection, request)
        self._unpack = unpack
        self._timeout = timeout
        self._items: deque[T] = deque()
        self._closed = False
        self._first: Any = None
        self._latest: Any = None

    @property
    def damaged(self) -> int:
        """How many damaged threads were left out of what was read so far."""
        return self._pages.damaged

    async def _open(self) -> Self:
        """Wait for the first page, so that a bad request fails where it is made."""
        await self._fetch()
        self._first = self._latest
        return self

    async def close(self) -> None:
        self._pages.close()
        self._closed = True

    async def all(self) -> list[T]:
        """The items that are left."""
        return [item async for item in self]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._items and await self._fetch():
            pass
        return self._take()

    def _take(self) -> T:
        if self._closed or not self._items:
            raise StopAsyncIteration
        return self._items.popleft()

    async def _fetch(self) -> bool:
        connection = self._pages.connection
        try:
            return self._keep(await self._pages.next(connection.deadline(self._timeout)))
        except TimeoutError:
            error = self._pages.target.timeout_error()
            connection.fail_over(error)
            raise error from None

    def _keep(self, page: Any) -> bool:
        if page is not None:
            self._latest = page
            self._items.extend(self._unpack(page))
        return page is not None


class Turns(Stream[Turn]):
    """Turns from one moment in a thread's history."""

    @property
    def head(self) -> str:
        """The head at that moment, for `expected_head`."""
        return str(self._first.head)

    @property
    def turn_count(self) -> int:
        """The thread's length at that moment."""
        return int(self._first.turn_count)

    @property
    def cursor(self) -> str:
        """Watching from here gives every change after that moment."""
        return str(self._first.cursor)


class Passages(Stream[Passage]):
    """The passages that best answer a question."""

    @property
    def notice(self) -> str:
        """Why they were ranked by words alone, though the daemon has a model. Usually empty."""
        return str(self._first.notice)


class Listing(Stream[ThreadInfo]):
    """The threads that pass a filter."""

    @property
    def total(self) -> int | None:
        """The number of matches, given `with_total`."""
        return self._first.total if self._first.HasField("total") else None

    @property
    def cwds(self) -> list[str]:
        """Every directory in the namespace, given `with_cwds`."""
        return list(self._first.cwds)

    @property
    def resume_token(self) -> str:
        """The token that continues a fully read listing past its limit; empty at the end."""
        return str(self._latest.resume_token)
