"""What runs in a process that decodes images, under limits on its memory and CPU time.

The daemon imports this module too, to name its functions. They therefore import the decoder only
when they run, which keeps Pillow out of the daemon.
"""

import resource
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from threadd.common.limits import MIB

# WebP needs the most memory: five copies of the picture, at four bytes a pixel.
_BYTES_PER_PIXEL = 20
_SPARE_BYTES = 256 * MIB
_PIXELS_PER_CPU_SECOND = 2_000_000
_SPARE_CPU_SECONDS = 10


def set_up(max_pixels: int) -> int:
    import_module(f"{__package__}.image_decoder")  # A broken Pillow must not look like a bad image.
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    return max_pixels


@contextmanager
def limited(max_pixels: int) -> Iterator[None]:
    """Allow the block the memory and time that decoding so many pixels takes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    allowed = _SPARE_BYTES + _BYTES_PER_PIXEL * max_pixels
    if soft == resource.RLIM_INFINITY or soft > allowed:
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, hard))
    # The timer's signal kills the process, even in the middle of a decoder's C code.
    signal.setitimer(signal.ITIMER_PROF, _SPARE_CPU_SECONDS + max_pixels / _PIXELS_PER_CPU_SECOND)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def check(max_pixels: int, path: Path, media_type: str) -> tuple[int, int] | int | str:
    """The width and height; or the pixel count, if it is too high; or why decoding failed."""
    from threadd.daemon.core.artifacts.image_decoder import TooManyPixels, measure

    try:
        with limited(max_pixels):
            return measure(path.read_bytes(), media_type, max_pixels)
    except TooManyPixels as error:
        return error.pixels
    except MemoryError:
        return "decoding it takes too much memory"
    except Exception:  # Pillow's decoders raise many kinds of exception.
        return "it is damaged or cut short"
