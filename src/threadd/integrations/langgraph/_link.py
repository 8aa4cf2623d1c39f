"""One way to the daemon for both kinds of client, so that the logic is written once, as async.

Over a blocking client no coroutine ever suspends, and `finish` runs it without an event loop.
"""

import inspect
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.integrations._shared import AnyClient

T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call tried to wait for an event loop")


async def settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


class Link:
    def __init__(self, client: AnyClient) -> None:
        self._client = client

    async def call(self, request: Message) -> Any:
        return await settled(self._client.call(request))

    async def commit(self, *requests: Message) -> list[Any]:
        """Make all the writes or none."""
        if len(requests) == 1:
            return [await self.call(requests[0])]
        return list(await settled(self._client.batch(requests, atomic=True)))

    async def pages(self, request: Message) -> list[Any]:
        stream = await settled(self._client.stream(request))
        return list(await settled(stream.all()))

    async def get(self, scope: v1.Scope, keys: Iterable[bytes]) -> dict[bytes, v1.Record]:
        pages = await self.pages(v1.GetRecordsRequest(scope=scope, keys=keys))
        return {record.key: record for page in pages for record in page.records}

    async def scan(self, scope: v1.Scope, keys: v1.KeyRange, **options: Any) -> list[v1.Record]:
        pages = await self.pages(v1.ScanRecordsRequest(scope=scope, range=keys, **options))
        return [record for page in pages for record in page.records]
