"""Verify, Backup, Compact and Redact, as the daemon serves them, with progress."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from threadd import v1
from threadd.common.errors import Unavailable
from threadd.daemon.admin import backup, compact, redaction, verify
from threadd.daemon.admin.progress import Page, ProgressStream
from threadd.daemon.core.store import Store
from threadd.daemon.search import SearchIndex

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.25
_Work = Callable[[ProgressStream[Page]], Awaitable[None]]


class AdminService:
    def __init__(
        self, store: Store, index: SearchIndex, disk_bytes: Callable[[], Awaitable[int]]
    ) -> None:
        self._store = store
        self._compact = partial(compact.compact, store, index, disk_bytes)
        self._lock = asyncio.Lock()

    def verify(self, namespace: str, request: v1.VerifyRequest) -> AsyncIterator[v1.VerifyResponse]:
        return self._stream_alone(v1.VerifyResponse, partial(verify.verify, self._store))

    def backup(self, namespace: str, request: v1.BackupRequest) -> AsyncIterator[v1.BackupResponse]:
        return self._stream_alone(v1.BackupResponse, partial(backup.back_up, self._store))

    def compact(
        self, namespace: str, request: v1.CompactRequest
    ) -> AsyncIterator[v1.CompactResponse]:
        return self._stream_alone(v1.CompactResponse, self._compact)

    def redact(self, namespace: str, request: v1.RedactRequest) -> AsyncIterator[v1.RedactResponse]:
        """It runs beside the others, so that a long backup keeps no secret in view."""
        work = partial(redaction.redact, self._store, namespace, request)
        return self._stream(v1.RedactResponse, work)

    def _stream_alone(self, kind: type[Page], work: _Work[Page]) -> AsyncIterator[Page]:
        name = kind.__name__.removesuffix("Response")
        return self._stream(kind, partial(self._run_alone, name, work))

    async def _stream(self, kind: type[Page], work: _Work[Page]) -> AsyncIterator[Page]:
        """Run `work` as a task and yield its pages and progress. Ending the call cancels it."""
        stream: ProgressStream[Page] = ProgressStream()
        task = asyncio.ensure_future(work(stream))
        page = asyncio.create_task(stream.pages.get())
        try:
            while not task.done() or page.done() or not stream.pages.empty():
                if self._store.draining:
                    raise Unavailable("the daemon is stopping; try again when it is back")
                waited = [page] if task.done() else [page, task]
                await asyncio.wait(waited, timeout=_REPORT_SECONDS, return_when="FIRST_COMPLETED")
                if page.done():
                    yield page.result()
                    page = asyncio.create_task(stream.pages.get())
                elif not task.done():
                    yield kind(progress=stream.current)  # type: ignore[call-arg]
            task.result()
        finally:
            task.cancel()
            page.cancel()
            await asyncio.gather(task, page, return_exceptions=True)

    async def _run_alone(self, name: str, work: _Work[Page], stream: ProgressStream[Page]) -> None:
        stream.begin("waiting for another verify, backup or compact")
        async with self._lock:
            began = time.monotonic()
            await work(stream)
        log.info("%s finished in %.1f s", name, time.monotonic() - began)
