"""Checks uploaded images in a worker process, where a bad one cannot crash the daemon."""

import asyncio
import logging
from functools import partial
from pathlib import Path

from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import exceeded
from threadd.daemon.core.artifacts import image_worker
from threadd.daemon.workers.process import Worker, WorkerFailed

log = logging.getLogger(__name__)

OPAQUE_REMEDY = "set `opaque` to store the bytes unchecked"


class ImageChecker:
    """Checks one image at a time, so that memory is bounded however many arrive.

    The process starts with the first image, and is replaced if it dies.
    """

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._lock = asyncio.Lock()
        self._worker: Worker[int] | None = None

    async def size_of(self, path: Path, media_type: str) -> tuple[int, int]:
        """The width and height of a whole image within the limit. Anything else is refused."""
        async with self._lock:
            verdict = await self._check(path, media_type)
        if isinstance(verdict, int):
            problem = f"the image is too large ({verdict:,} pixels or more)"
            raise exceeded("max_image_pixels", self._max_pixels, problem)
        if isinstance(verdict, str):
            raise InvalidInput(
                f"the file cannot be read as {media_type}: {verdict}; {OPAQUE_REMEDY}"
            )
        return verdict

    async def _check(self, path: Path, media_type: str) -> tuple[int, int] | int | str:
        if self._worker and not await self._worker.is_alive():
            await self._worker.stop()
            self._worker = None
        if self._worker is None:
            self._worker = Worker("images", partial(image_worker.set_up, self._max_pixels))
        try:
            return await self._worker.call(image_worker.check, path, media_type)
        except WorkerFailed as error:
            await self._worker.stop()
            if self._worker.is_set_up:
                return "decoding it takes too much time or memory"
            log.error("the process that checks images did not start: %s", error)
        raise Error("the process that checks images did not start; the daemon's log says why")
