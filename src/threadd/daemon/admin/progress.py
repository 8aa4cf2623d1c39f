"""Carries the progress and the responses of a long operation to its caller."""

import asyncio
from typing import Generic, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Unavailable
from threadd.daemon.storage.engine import Progress

Page = TypeVar("Page", bound=Message)

_STALL_SECONDS = 300


class ProgressStream(Generic[Page]):
    """Only the newest progress is kept, so reporting it never waits for the caller."""

    def __init__(self) -> None:
        self.current = v1.Progress()
        self.pages: asyncio.Queue[Page] = asyncio.Queue(1)

    def begin(self, stage: str) -> Progress:
        progress = self.current = v1.Progress(stage=stage)

        def advance(done: int, total: int) -> None:
            progress.done, progress.total = done, total

        return advance

    async def send(self, page: Page) -> None:
        """Queue a page for the caller. This can wait long, so no snapshot may be open meanwhile."""
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                await self.pages.put(page)
        except TimeoutError:
            raise Unavailable(f"the caller read nothing for {_STALL_SECONDS} s") from None
