"""The process that decodes images: a line of JSON in, a line of JSON out."""

import json
import resource
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from threadd.common.limits import MIB
from threadd.daemon.workers.image_decoder import TooManyPixels, measure

# WebP needs the most: five copies of the picture, at four bytes a pixel.
_BYTES_PER_PIXEL = 20
_SPARE_BYTES = 256 * MIB
_PIXELS_PER_CPU_SECOND = 2_000_000
_SPARE_CPU_SECONDS = 10


def serve(max_pixels: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the daemon's to handle
    warnings.simplefilter("ignore")
    _lower(resource.RLIMIT_DATA, _SPARE_BYTES + _BYTES_PER_PIXEL * max_pixels)
    _lower(resource.RLIMIT_CORE, 0)
    for line in sys.stdin:
        # Its signal ends the process, even in the middle of a decoder's C code.
        signal.setitimer(
            signal.ITIMER_PROF, _SPARE_CPU_SECONDS + max_pixels / _PIXELS_PER_CPU_SECOND
        )
        question = json.loads(line)
        verdict = _judge(Path(question[0]), question[1], max_pixels) if question else {}
        print(json.dumps(verdict), flush=True)


def _judge(path: Path, media_type: str, max_pixels: int) -> dict[str, Any]:
    try:
        width, height = measure(path.read_bytes(), media_type, max_pixels)
    except TooManyPixels as error:
        return {"pixels": error.pixels}
    except MemoryError:
        return {"problem": "decoding it takes too much memory"}
    except Exception:  # Pillow's decoders raise many kinds
        return {"problem": "it is damaged or cut short"}
    return {"width": width, "height": height}


def _lower(limit: int, value: int) -> None:
    soft, hard = resource.getrlimit(limit)
    if soft == resource.RLIM_INFINITY or soft > value:
        resource.setrlimit(limit, (value, hard))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
