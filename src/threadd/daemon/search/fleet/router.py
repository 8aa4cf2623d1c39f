"""Gives each Search and Recall to an index that is ready: this daemon's, or a searcher's."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from threadd import v1
from threadd.common.errors import Unavailable, failure
from threadd.daemon.search.fleet.answer import Answer, Page
from threadd.daemon.search.fleet.link import Link, Unreachable
from threadd.daemon.search.fleet.searchers import RENEW_SECONDS, Searchers
from threadd.daemon.search.local import Behind, LocalIndex
from threadd.daemon.storage.roster import Roster, Searcher

log = logging.getLogger(__name__)

_NO_SEARCHER = (
    "this daemon keeps no search index (--no-index), and no searcher is running;"
    " start a daemon on the same database with --search-listen HOST:PORT"
)

_Index = LocalIndex | Link
# What has failed during one call: an index, or the reading of the roster.
_Failures = dict[_Index | Searchers, Unavailable]


@asynccontextmanager
async def joined(
    roster: Roster, own: LocalIndex | None, entry: Searcher | None
) -> AsyncIterator["Router"]:
    """`entry` is given if this daemon is a searcher."""
    searchers = Searchers(roster, entry)
    try:
        if entry:
            await searchers.links(max_age=0)  # Once this daemon is up, the others find it.
        yield Router(own, searchers, is_searcher=entry is not None)
    finally:
        await searchers.close()


class Router:
    def __init__(self, own: LocalIndex | None, searchers: Searchers, *, is_searcher: bool) -> None:
        self._own, self._searchers, self._is_searcher = own, searchers, is_searcher

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._own:
                tasks.create_task(self._own.run())
            if self._is_searcher:
                tasks.create_task(self._searchers.run())

    def search(
        self, namespace: str, request: v1.SearchRequest
    ) -> AsyncGenerator[v1.SearchResponse]:
        return self._ask(
            lambda index, patient: index.search(namespace, request, patient),
            request.query,
            Answer(),
        )

    def recall(
        self, namespace: str, request: v1.RecallRequest
    ) -> AsyncGenerator[v1.RecallResponse]:
        return self._ask(
            lambda index, patient: index.recall(namespace, request, patient),
            request.question,
            Answer(request.max_tokens),
        )

    async def catch_up(self) -> None:
        if self._own:
            await self._own.catch_up()
        await asyncio.gather(*map(_catch_up, await self._searchers.links(max_age=0)))

    async def rebuild(self, compaction: bytes) -> None:
        """One index at a time, so that the others answer meanwhile."""
        if self._own:
            await self._own.rebuild(compaction)
            await self._own.catch_up()
        for link in await self._searchers.links(max_age=0):
            with suppress(Unreachable):  # The change log will ask it.
                await link.rebuild(compaction)

    async def status(self) -> v1.StatsResponse:
        """Without an index, this is the status of the searcher with the most left to embed."""
        if self._own:
            return await self._own.status()
        links = await self._searchers.links(max_age=0)
        status = v1.StatsResponse(warnings=[] if links else [_NO_SEARCHER])
        for told in await asyncio.gather(*map(_status_of, links)):
            status.warnings.extend(told.warnings)
            if told.HasField("semantic") and told.semantic.backlog >= status.semantic.backlog:
                status.semantic.CopyFrom(told.semantic)
        return status

    def disk_bytes(self) -> int:
        return self._own.disk_bytes() if self._own else 0

    async def _ask(
        self, ask: Callable[[_Index, bool], AsyncGenerator[Page]], text: str, answer: Answer
    ) -> AsyncGenerator[Page]:
        failed: _Failures = {}
        async with aclosing(self._attempts(text, failed)) as attempts:
            async for index, patient in attempts:
                try:
                    async with aclosing(answer.rest_from(ask(index, patient))) as pages:
                        async for page in pages:
                            yield page
                    return
                except Behind:
                    pass
                except Unavailable as error:
                    failed[index] = error
        raise _none_answered(list(failed.values()))

    async def _attempts(self, text: str, failed: _Failures) -> AsyncGenerator[tuple[_Index, bool]]:
        """Each index to ask, and whether to wait for it. The daemon's own needs no roster."""
        if self._own:
            yield self._own, False
        links = await self._links(failed, RENEW_SECONDS)
        for link in sorted(links, key=lambda link: (link.is_suspect, _draw(link, text))):
            yield link, False
        while index := await self._first_ready(failed):
            yield index, True

    async def _first_ready(self, failed: _Failures) -> _Index | None:
        """Wait for all that have not failed, and for any searcher that starts meanwhile."""
        waits: dict[asyncio.Task[None], _Index] = {}
        try:
            while True:
                for index in (self._own, *await self._links(failed, max_age=0)):
                    if index and index not in failed and index not in waits.values():
                        waits[asyncio.create_task(index.ready())] = index
                if not waits:
                    return None
                done, _ = await asyncio.wait(
                    waits, timeout=RENEW_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    index = waits.pop(task)
                    try:
                        task.result()
                        return index
                    except Unavailable as error:
                        failed[index] = error
        finally:
            for task in waits:
                task.cancel()
            await asyncio.gather(*waits, return_exceptions=True)

    async def _links(self, failed: _Failures, max_age: float) -> list[Link]:
        if self._searchers not in failed:
            try:
                return await self._searchers.links(max_age)
            except Unavailable as error:
                failed[self._searchers] = error
        return []


async def _catch_up(link: Link) -> None:
    try:
        await link.catch_up()
    except Unreachable as error:
        log.warning("%s; it will rebuild its index when it next reads the change log", error)


async def _status_of(link: Link) -> v1.StatsResponse:
    try:
        return await link.status()
    except Unavailable as error:
        return v1.StatsResponse(warnings=[str(error)])


def _draw(link: Link, text: str) -> bytes:
    """Rendezvous hashing: it spreads the queries, and gives all pages of one to the same index."""
    return hashlib.blake2b(f"{link.address} {text}".encode(), digest_size=8).digest()


def _none_answered(errors: list[Unavailable]) -> Exception:
    if not errors:
        return Unavailable(_NO_SEARCHER)
    return failure(errors[0].reason, "; ".join(dict.fromkeys(map(str, errors))))
