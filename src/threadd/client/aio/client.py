"""`connect`, and the Client that it returns for one namespace of a daemon."""

import builtins
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Unpack

import grpc
from google.protobuf.message import Message

from threadd import v1
from threadd.client.aio import redaction, runtime
from threadd.client.aio.admin import Admin
from threadd.client.aio.connection import Closing, Connection
from threadd.client.aio.scope import Scope
from threadd.client.aio.streams import Listing, Passages, Stream
from threadd.client.aio.thread import Thread
from threadd.client.aio.tokens import Tokens
from threadd.client.aio.watch import Watch
from threadd.client.arguments import (
    SORTS,
    VIEWS,
    Fields,
    Filter,
    Sort,
    TurnView,
    build,
    choice,
    json_values,
)
from threadd.client.methods import batch_of, method_for, outcome
from threadd.client.results import Hit, Passage, Redaction, Stats, ThreadInfo
from threadd.client.transport import DEFAULT_RETRY_FOR, DEFAULT_TIMEOUT, Target
from threadd.common.errors import InvalidInput, quoted


@runtime.opens
async def connect(
    address: str | Sequence[str] | None = None,
    *,
    namespace: str | None = None,
    token: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    retry_for: float = DEFAULT_RETRY_FOR,
    credentials: grpc.ChannelCredentials | None = None,
) -> "Client":
    """Connect to the daemon at `address` or THREADD_ADDR, or else to the local one.

    The local daemon is started if it is not running. Given several addresses, in a list or
    separated by commas, the client uses one that answers. Each call has `timeout` seconds in all,
    and is retried for `retry_for` of them while the daemon is unavailable.
    """
    connection = Connection(Target.find(address, namespace, token, credentials), timeout, retry_for)
    try:
        await connection.open()
    except BaseException:
        await connection.close()
        raise
    return Client(connection)


class Client(Scope, Admin, Tokens, Closing):
    """Creates and finds threads. Its `state`, `records` and artifacts are the namespace's."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, v1.Scope(namespace=True))
        self.address = ",".join(target.address for target in connection.targets)
        self.namespace = connection.target.namespace

    def __repr__(self) -> str:
        return f"Client({self.address!r}, namespace={self.namespace!r})"

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that make the blocking or async `connect` open a client like this one."""
        connection = self._connection
        return {
            "address": None if connection.target.home else self.address,
            "namespace": self.namespace,
            "token": connection.target.token,
            "credentials": connection.target.credentials,
            "timeout": connection.timeout,
            "retry_for": connection.retry_for,
        }

    async def close(self) -> None:
        """Release its leases, and end its drafts and watches."""
        await self._connection.close()

    async def thread(
        self, id: str, *, create: bool = False, check: bool = True, **fields: Unpack[Fields]
    ) -> Thread:
        """The thread with this id or fingerprint. `create` makes a missing one from `fields`.

        `check=False` skips the call to the daemon, and assumes that `id` exists.
        """
        if not id:
            raise InvalidInput("the thread's id cannot be empty; create() makes one up")
        if create:
            return await self.create(id, exist_ok=True, **fields)
        if fields:
            raise InvalidInput(f"{', '.join(fields)} would be ignored without create=True")
        if check:
            id = (await self.call(build(v1.GetRequest, thread_id=id))).thread.id
        return Thread(self._connection, id)

    async def create(
        self,
        id: str | None = None,
        *,
        state: Mapping[str, Any] | None = None,
        exist_ok: bool = False,
        created_at: datetime | None = None,
        updated_at: datetime | None = None,
        usage: v1.Usage | None = None,
        lineage: v1.Lineage | None = None,
        request_id: str | None = None,
        **fields: Unpack[Fields],
    ) -> Thread:
        """Make an empty thread. Times, `usage` and `lineage` are for importers."""
        request = build(
            v1.CreateRequest,
            request_id=request_id,
            id=id,
            fields=build(v1.ThreadFields, **fields),
            state=json_values(state),
            exist_ok=exist_ok,
            created_at=created_at,
            updated_at=updated_at,
            usage=usage,
            lineage=lineage,
        )
        return self._found_or_made(request.fields, await self.call(request))

    async def get_by(
        self,
        key: str,
        value: str,
        *,
        create: bool = False,
        request_id: str | None = None,
        **fields: Unpack[Fields],
    ) -> Thread:
        """The oldest thread with this metadata pair. With `create`, racing callers share it."""
        request = build(
            v1.GetByRequest,
            request_id=request_id,
            key=key,
            value=value,
            create=create,
            fields=build(v1.ThreadFields, **fields),
        )
        return self._found_or_made(request.fields, await self.call(request))

    def _found_or_made(self, asked: v1.ThreadFields, reply: Any) -> Thread:
        """Warn of another owner, since Erase, filters and shared state all go by it."""
        for name in ("user", "app"):
            wanted, actual = getattr(asked, name), getattr(reply.thread, name)
            if asked.HasField(name) and wanted != actual:
                warnings.warn(
                    f"thread {quoted(reply.thread.id)} exists with the {name} {quoted(actual)}, so"
                    f" {name}={quoted(wanted)} is ignored; change it with update()",
                    stacklevel=3,
                )
        return Thread(self._connection, reply.thread.id, reply.created)

    @runtime.opens
    async def list(
        self,
        *,
        sort: Sort = "updated",
        ascending: bool = False,
        limit: int | None = None,
        offset: int = 0,
        resume_token: str | None = None,
        with_total: bool = False,
        with_cwds: bool = False,
        **filter: Unpack[Filter],
    ) -> Listing:
        """The threads that pass the filter, by default all, the last changed first."""
        request = build(
            v1.ListRequest,
            filter=build(v1.Filter, **filter),
            sort=choice("sort", sort, SORTS),
            ascending=ascending,
            limit=limit,
            offset=offset,
            resume_token=resume_token,
            with_total=with_total,
            with_cwds=with_cwds,
        )
        listing = Listing(self._connection, request, lambda page: map(ThreadInfo, page.threads))
        return await listing._open()

    @runtime.opens
    async def search(
        self,
        query: str,
        *,
        limit: int | None = None,
        offset: int = 0,
        role: str | None = None,
        thread_id: str | None = None,
        turns_per_hit: int | None = None,
        **filter: Unpack[Filter],
    ) -> Stream[Hit]:
        """The threads that match, best first."""
        request = build(
            v1.SearchRequest,
            query=query,
            filter=build(v1.Filter, **filter),
            role=role,
            thread_id=thread_id,
            limit=limit,
            offset=offset,
            turns_per_hit=turns_per_hit,
        )
        return await Stream(self._connection, request, lambda page: map(Hit, page.hits))._open()

    @runtime.opens
    async def recall(
        self,
        question: str,
        *,
        limit: int | None = None,
        max_tokens: int | None = None,
        exclude_thread_id: str | None = None,
        thread_id: str | None = None,
        role: str | None = None,
        passages_per_thread: int | None = None,
        neighbours: int | None = None,
        **filter: Unpack[Filter],
    ) -> Passages:
        """The passages that best answer a question: by default ten, and one from each thread."""
        request = build(
            v1.RecallRequest,
            question=question,
            filter=build(v1.Filter, **filter),
            limit=limit,
            max_tokens=max_tokens,
            exclude_thread_id=exclude_thread_id,
            thread_id=thread_id,
            role=role,
            passages_per_thread=passages_per_thread,
            neighbours=neighbours,
        )
        passages = Passages(self._connection, request, lambda page: map(Passage, page.passages))
        return await passages._open()

    @runtime.opens
    async def watch(
        self, *, cursor: str | None = None, view: TurnView = "both", timeout: float | None = None
    ) -> Watch:
        """Every change in the namespace after `cursor`, or from now."""
        request = build(v1.WatchAllRequest, cursor=cursor, view=choice("view", view, VIEWS))
        return await Watch(self._connection, request, timeout)._open()

    def user(self, user: str, *, app: str = "") -> Scope:
        """The state, records and artifacts of one user of one app."""
        return Scope(self._connection, v1.Scope(user=build(v1.AppUser, app=app, user=user)))

    def app(self, app: str) -> Scope:
        """The state, records and artifacts of an app."""
        return Scope(self._connection, build(v1.Scope, app=app))

    async def erase(
        self,
        user: str,
        *,
        app: str | None = None,
        request_id: str | None = None,
        dry_run: bool = False,
    ) -> v1.EraseResponse:
        """Delete a user's threads, state, records and artifacts, in one app or in all."""
        if user == "":
            warnings.warn(
                'erase("") is for every thread that has no user; is the name missing?', stacklevel=2
            )
        if dry_run:
            # This is another call, because an older daemon would ignore a flag, and erase.
            counts = await self.call(build(v1.CountUserRequest, user=user, app=app))
            return v1.EraseResponse(**{field.name: n for field, n in counts.ListFields()})
        request = build(v1.EraseRequest, request_id=request_id, user=user, app=app)
        erased: v1.EraseResponse = await self.call(request)
        return erased

    @runtime.opens
    async def dump_user(self, user: str, *, app: str | None = None) -> Stream[v1.Entry]:
        """All that `erase` would delete, as the entries of an archive."""
        request = build(v1.DumpUserRequest, user=user, app=app)
        return await Stream(self._connection, request, lambda page: page.entries)._open()

    async def namespaces(self) -> builtins.list[v1.Namespace]:
        """The namespaces that this client's token reaches, with how much each holds."""
        request = v1.ListNamespacesRequest()
        return await Stream(self._connection, request, lambda page: page.namespaces).all()

    async def redact(
        self, *texts: str, dry_run: bool = False, **filter: Unpack[Filter]
    ) -> builtins.list[Redaction]:
        """Replace texts with a marker in the threads that pass the filter, by default all."""
        chosen = build(v1.Filter, **filter)
        return await redaction.redact(self._connection, texts, filter=chosen, dry_run=dry_run)

    async def stats(self) -> Stats:
        return Stats(await self.call(v1.StatsRequest()))

    async def call(self, request: Message, *, timeout: float | None = None) -> Any:
        """Send any request of `threadd.v1` that has one reply, and return that."""
        if method_for(request).server_streaming:
            raise InvalidInput(f"{type(request).__name__} has many replies; use stream()")
        if isinstance(request, v1.PutArtifactRequest):
            return await self._connection.upload(request, memoryview(b""))
        return await self._connection.call(request, self._connection.deadline(timeout))

    @runtime.opens
    async def stream(self, request: Message, *, timeout: float | None = None) -> Stream[Any]:
        """Send any streaming request of `threadd.v1`. `timeout` applies to each reply."""
        if not method_for(request).server_streaming:
            raise InvalidInput(f"{type(request).__name__} has one reply; use call()")
        if timeout is None and isinstance(request, v1.WatchRequest | v1.WatchAllRequest):
            timeout = math.inf
        return await Stream(self._connection, request, lambda page: [page], timeout)._open()

    async def batch(
        self, requests: Iterable[Message], *, atomic: bool = False, timeout: float | None = None
    ) -> builtins.list[Any]:
        """Send write requests in one call, and return each one's reply or Error.

        With `atomic`, all take effect or the first failure is raised.
        """
        reply = await self.call(batch_of(requests, atomic), timeout=timeout)
        return [outcome(result) for result in reply.results]
