"""What the daemon asks of search, and the choice between its own index and those of its fleet."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from threadd import v1
from threadd.common.endpoint import Endpoint
from threadd.common.errors import InvalidInput
from threadd.daemon.core.store import Store
from threadd.daemon.search import local
from threadd.daemon.search.local import LocalIndex
from threadd.daemon.search.vector.model import Model
from threadd.daemon.storage.roster import HasRoster

if TYPE_CHECKING:
    from threadd.daemon.spans import Tracer


class SearchIndex(Protocol):
    async def run(self) -> None:
        """Do the background work until cancelled. Failures are logged and retried."""

    def search(
        self, namespace: str, request: v1.SearchRequest
    ) -> AsyncGenerator[v1.SearchResponse]: ...

    def recall(
        self, namespace: str, request: v1.RecallRequest
    ) -> AsyncGenerator[v1.RecallResponse]: ...

    async def catch_up(self) -> None:
        """Read the change log to its end, so that trimming it does not cost the indexes."""

    async def rebuild(self, compaction: bytes) -> None:
        """Rebuild the indexes, so that their files hold nothing of a turn that was freed.

        They then pass over the request to reindex that has this compaction's id.
        """

    async def status(self) -> v1.StatsResponse:
        """The fields of Stats that are about search."""

    def disk_bytes(self) -> int:
        """This blocks."""


@dataclass(frozen=True)
class Role:
    """A daemon's part in its fleet's search. By default it keeps an index for its own clients."""

    keeps_index: bool = True
    # Where it answers the other daemons, and where they are told to find it if that differs.
    listen: Endpoint | None = None
    advertise: Endpoint | None = None

    def __post_init__(self) -> None:
        if self.listen and not self.keeps_index:
            raise InvalidInput("--search-listen needs an index to search; leave out --no-index")
        if self.advertise and not self.listen:
            raise InvalidInput("--search-advertise needs --search-listen")
        if (told := self.advertise or self.listen) and told.host in ("0.0.0.0", "[::]"):
            raise InvalidInput(
                f"other daemons cannot connect to {told}; give --search-advertise an address at"
                " which they reach this one"
            )


@asynccontextmanager
async def opened(
    store: Store, home: Path | None, model: Model | None, role: Role, tracer: "Tracer | None"
) -> AsyncIterator[SearchIndex]:
    """Without a home, the indexes are kept in memory. Without a model, there are no vectors."""
    engine = store.engine
    async with AsyncExitStack() as stack:
        own = LocalIndex(store, home, model) if role.keeps_index else None
        if own:
            stack.push_async_callback(own.close)
        if isinstance(engine, HasRoster):
            from threadd.daemon.search.fleet import router, server  # These need an extra.

            if home and not own:
                await asyncio.to_thread(local.remove, home)
            entry = None
            if own and role.listen:
                answerer = server.Answerer(own, engine.roster, tracer)
                serving = server.serving(answerer, role.listen, role.advertise)
                entry = await stack.enter_async_context(serving)
            yield await stack.enter_async_context(router.joined(engine.roster, own, entry))
        elif own and not role.listen:
            yield own
        else:
            raise InvalidInput(
                "--no-index and --search-listen are for daemons that share --store postgresql://…"
            )
