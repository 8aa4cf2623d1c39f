"""Checks uploaded images in a worker process, where a bad one cannot crash the daemon."""

from functools import partial
from pathlib import Path

from threadd.common.errors import InvalidInput
from threadd.common.limits import exceeded
from threadd.daemon.core.artifacts import image_worker
from threadd.daemon.workers.process import WorkerFailed
from threadd.daemon.workers.standby import Standby

OPAQUE_REMEDY = "set `opaque` to store the bytes unchecked"


class ImageChecker:
    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._worker = Standby("images", partial(image_worker.set_up, max_pixels))

    async def size_of(self, path: Path, media_type: str) -> tuple[int, int]:
        """The width and height of a whole image within the limit. Anything else is refused."""
        try:
            verdict = await self._worker.call(image_worker.check, path, media_type)
        except WorkerFailed:
            verdict = "decoding it takes too much time or memory"
        if isinstance(verdict, int):
            problem = f"the image is too large ({verdict:,} pixels or more)"
            raise exceeded("max_image_pixels", self._max_pixels, problem)
        if isinstance(verdict, str):
            raise InvalidInput(
                f"the file cannot be read as {media_type}: {verdict}; {OPAQUE_REMEDY}"
            )
        return verdict
