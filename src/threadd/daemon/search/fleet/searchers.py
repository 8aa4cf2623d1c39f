"""Keeps this daemon on the roster, and a link to each searcher that is on it."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from typing import NoReturn

from threadd.common.errors import Error
from threadd.daemon.search.fleet import wire
from threadd.daemon.search.fleet.link import Link
from threadd.daemon.storage.roster import Roster, Searcher

RENEW_SECONDS, _LISTED_SECONDS = 1, 10
_LEAVING_SECONDS = 1


class Searchers:
    """A searcher enrols every second. Another daemon does so only when it needs a searcher."""

    def __init__(self, roster: Roster, own: Searcher | None) -> None:
        self._roster, self._own = roster, own
        self._secret = secrets.token_bytes(32)
        self._links: dict[Searcher, Link] = {}
        self._listed: list[Searcher] = []
        self._read_at = -math.inf
        self._enrolling = asyncio.Lock()

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            with suppress(Error):  # The engine logs that the database is down.
                await self.links(max_age=0)

    async def links(self, max_age: float) -> list[Link]:
        """The searchers that were on the roster at most `max_age` seconds ago."""
        oldest = time.monotonic() - max_age
        if self._read_at < oldest:
            async with self._enrolling:
                if self._read_at < oldest:
                    await self._enrol()
        return [self._links[searcher] for searcher in self._listed]

    async def close(self) -> None:
        if self._own:
            with suppress(Error, TimeoutError):  # The entry then expires by itself.
                async with asyncio.timeout(_LEAVING_SECONDS):
                    await self._roster.leave(wire.digest(self._secret))
        for link in self._links.values():
            await link.close()

    async def _enrol(self) -> None:
        began, before = time.monotonic(), self._listed
        listed = await self._roster.enrol(wire.digest(self._secret), _LISTED_SECONDS, self._own)
        for searcher in set(listed) - self._links.keys():
            self._links[searcher] = Link(searcher, self._secret)
        self._listed, self._read_at = listed, began
        for searcher in self._links.keys() - {*listed, *before}:
            if not self._links[searcher].calls_in_hand:
                await self._links.pop(searcher).close()
