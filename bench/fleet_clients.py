"""One daemon's clients, as a process of their own, for fleet.py.

Each line of the input is a round. The process prepares it, prints a line, and waits for one. Then
it runs the round, prints a line, and waits again, so that only the calls fall between the lines.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import threadd.aio
from threadd import v1

# A round that takes longer has lost a delta.
_ROUND_SECONDS = 120


async def main(address: str, next_address: str, token: str) -> None:
    async with (
        threadd.aio.connect(address, token=token) as db,
        threadd.aio.connect(next_address, token=token) as next_db,
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            await _round(db, next_db, **json.loads(line))


async def _round(
    db: threadd.aio.Client,
    next_db: threadd.aio.Client,
    inputs: list[list[Any]],
    publishes: bool,
    watched: bool,
) -> None:
    """Each client has a thread and a list of messages or deltas, and makes one call for each."""
    async with AsyncExitStack() as stack:
        clients: list[Callable[[], Awaitable[None]]] = []
        chats = await asyncio.gather(*(db.create() for _ in inputs))
        for chat, its in zip(chats, inputs, strict=True):
            clients.append(
                partial(_publish, db, chat.id, its) if publishes else partial(_append, chat, its)
            )
            if watched:
                watch = next_db.stream(v1.WatchRequest(thread_id=chat.id))
                clients.append(partial(_see, await stack.enter_async_context(watch), len(its)))
        await _meet()
        async with asyncio.timeout(_ROUND_SECONDS):
            await asyncio.gather(*(client() for client in clients))
        await _meet()


async def _meet() -> None:
    print(flush=True)
    await asyncio.to_thread(sys.stdin.readline)


async def _append(chat: threadd.aio.Thread, messages: list[Any]) -> None:
    for message in messages:
        await chat.append(message)


async def _publish(db: threadd.aio.Client, thread_id: str, texts: list[str]) -> None:
    for offset, text in enumerate(texts):
        request = v1.PublishRequest(thread_id=thread_id, draft_id="reply", offset=offset)
        request.deltas.add(text=text)
        request.abandon = offset == len(texts) - 1
        await db.call(request)


async def _see(watch: threadd.aio.Stream[v1.WatchResponse], deltas: int) -> None:
    """A draft that timed out on a slow machine goes on, so only the deltas are counted."""
    async for response in watch:
        for event in response.events:
            if event.draft_grew.gap:
                raise RuntimeError("a watcher missed some deltas")
            deltas -= len(event.draft_grew.deltas)
        if not deltas:
            return


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
