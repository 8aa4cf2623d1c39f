"""One async interface over both kinds of client, so that the saver's logic is written once.

With a blocking client no coroutine ever suspends, so `run_blocking` needs no event loop.
"""

from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from google.protobuf.message import Message

from threadd import Client, v1
from threadd.integrations._shared import AnyClient, maybe_await

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call tried to wait for an event loop")


class Link:
    def __init__(self, client: AnyClient) -> None:
        self.client = client
        self.blocking = isinstance(client, Client)

    async def call(self, request: Message) -> Any:
        return await maybe_await(self.client.call(request))

    async def invoke(self, other: object, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call a LangChain object's `method` or its async twin, whichever suits the client."""
        name = method if self.blocking else f"a{method}"
        return await maybe_await(getattr(other, name)(*args, **kwargs))

    async def commit(self, *requests: Message) -> list[Any]:
        """Make all the writes or none."""
        if len(requests) == 1:
            return [await self.call(requests[0])]
        return list(await maybe_await(self.client.batch(requests, atomic=True)))

    async def pages(self, request: Message) -> list[Any]:
        if isinstance(request, v1.ScanRecordsRequest):  # each of its pages is a call
            pages = [await self.call(request)]
            while token := pages[-1].resume_token:
                request.resume_token = token
                pages.append(await self.call(request))
            return pages
        stream = await maybe_await(self.client.stream(request))
        return list(await maybe_await(stream.all()))

    async def get(self, scope: v1.Scope, keys: Iterable[bytes]) -> dict[bytes, v1.Record]:
        """Those of the records that exist."""
        found = await maybe_await((await self._records(scope)).get_many(keys))
        return {record.proto.key: record.proto for record in found if record}

    async def scan(self, scope: v1.Scope, prefix: bytes, **options: Any) -> list[v1.Record]:
        request = v1.ScanRecordsRequest(scope=scope, range=v1.KeyRange(prefix=prefix), **options)
        return [record for page in await self.pages(request) for record in page.records]

    async def _records(self, scope: v1.Scope) -> Any:
        if scope.HasField("thread_id"):
            return (await maybe_await(self.client.thread(scope.thread_id, check=False))).records
        if scope.HasField("user"):
            return self.client.user(scope.user.user, app=scope.user.app).records
        return self.client.records
