"""The client's calls that cover the whole store: verify, backup and compact."""

import os
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.aio.connection import Connection
from threadd.client.aio.streams import Stream
from threadd.client.results import Problems
from threadd.common.atomic import NewFile
from threadd.common.errors import Reason, failure

OnProgress = Callable[[v1.Progress], object] | None


class Admin:
    """These calls may run for any time. The timeout only limits the wait for each reply."""

    _connection: Connection

    async def verify(self, *, on_progress: OnProgress = None) -> Problems:
        """Check every invariant and checksum, and list what is damaged."""
        problems = Problems()
        async with await self._pages(v1.VerifyRequest(), on_progress) as pages:
            async for page in pages:
                problems += page.problems
                problems.verified = page.verified
        return problems

    async def backup(
        self, path: str | os.PathLike[str], *, on_progress: OnProgress = None
    ) -> v1.BackedUp:
        """Save the store as it is at one moment, for `threadd restore`. `path` is replaced."""
        summary = v1.BackedUp()
        with NewFile(path) as file:
            async with await self._pages(v1.BackupRequest(), on_progress) as pages:
                async for page in pages:
                    await runtime.in_thread(file.write, page.data)
                    summary = page.backed_up
            counts = {"artifacts": summary.damaged_artifacts, "rows": summary.damaged_rows}
            damage = " and ".join(f"{kind} ({count:,})" for kind, count in counts.items() if count)
            if not damage:
                await runtime.in_thread(file.keep, file.path)
                return summary
            # An incomplete backup must not replace an earlier one, which may hold what is lost.
            aside = file.path.with_name(file.path.name + ".incomplete")
            await runtime.in_thread(file.keep, aside)
        raise failure(
            Reason.DAMAGED,
            f"the store has damaged {damage}, which"
            f" `threadd verify` names; all else is saved in {aside}",
        )

    async def compact(self, *, on_progress: OnProgress = None) -> v1.Compacted:
        """Give back unused space, and erase from the store's files all that was deleted."""
        async with await self._pages(v1.CompactRequest(), on_progress) as pages:
            compacted: v1.Compacted = (await pages.all())[-1].compacted
        return compacted

    async def _pages(self, request: Message, on_progress: OnProgress) -> Stream[Any]:
        def noted(page: Any) -> list[Any]:
            if on_progress and page.HasField("progress"):
                on_progress(page.progress)
            return [page]

        return await Stream(self._connection, request, noted)._open()
