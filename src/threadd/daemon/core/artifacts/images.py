"""The daemon's handle on the process that decodes images."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import exceeded

OPAQUE_REMEDY = "set `opaque` to store the bytes unchecked"


class ImageChecker:
    """Checks one image at a time, so that memory is bounded however many arrive.

    The process starts with the first image, and ends with the daemon, which closes its pipe.
    """

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._queue = ThreadPoolExecutor(1, "images")
        self._process: subprocess.Popen[str] | None = None

    async def size_of(self, path: Path, media_type: str) -> tuple[int, int]:
        """The width and height of a whole image within the limit. Anything else is refused."""
        loop = asyncio.get_running_loop()
        verdict = await loop.run_in_executor(self._queue, self._ask, [str(path), media_type])
        if "pixels" in verdict:
            problem = f"the image is too large ({verdict['pixels']:,} pixels or more)"
            raise exceeded("max_image_pixels", self._max_pixels, problem)
        if "problem" in verdict:
            raise InvalidInput(
                f"the file cannot be read as {media_type}: {verdict['problem']}; {OPAQUE_REMEDY}"
            )
        return verdict["width"], verdict["height"]

    def _ask(self, question: list[str]) -> Any:
        if self._process is None or self._process.poll() is not None:
            self._start()
        if answer := self._exchange(question):
            return json.loads(answer)
        self._stop()
        return {"problem": "decoding it takes too much time or memory"}

    def _exchange(self, question: list[str]) -> str:
        """Empty if the process has ended."""
        process: Any = self._process
        with suppress(BrokenPipeError):
            print(json.dumps(question), file=process.stdin, flush=True)
        return str(process.stdout.readline())

    def _start(self) -> None:
        self._stop()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "threadd.daemon.workers.images", str(self._max_pixels)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        # So that a process which cannot start is not taken for a bad image.
        if not self._exchange([]):
            raise Error("the process that checks images did not start; the daemon's log says why")

    def _stop(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
            self._process = None
