"""The threads that the agent may see: a namespace's, or those of one user in it."""

from dataclasses import dataclass

from threadd.aio import Client, NotFound, Thread
from threadd.apps.mcp.replies import Reply
from threadd.common.errors import quoted


@dataclass(frozen=True)
class Threads:
    """Every tool finds threads through `named`, or with the filter that `confined` returns."""

    db: Client
    user: str | None

    def confined(self, wanted: Reply) -> Reply:
        return wanted if self.user is None else wanted | {"user": self.user}

    async def named(self, name: str) -> Thread:
        """Another user's thread gives the error of a missing one, to hide that it exists."""
        try:
            chat = await self.db.thread(name)
            if self.user is None or (await chat.info()).user == self.user:
                return chat
        except NotFound:
            pass
        raise NotFound(f"there is no thread {quoted(name)}")
