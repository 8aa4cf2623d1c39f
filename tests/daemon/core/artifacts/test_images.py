"""The check of images, in a daemon with 1 GiB of data memory."""

import io
import os
import resource
import signal
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin
from support.clients import refused, wait_until
from support.images import KINDS, claiming, gif_of_dots, picture

from threadd.daemon.core.artifacts.image_decoder import TooManyPixels, measure
from threadd.testing import Daemon

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as running:
        resource.prlimit(running.pid, resource.RLIMIT_DATA, (2**30, 2**30))
        yield running
        assert "Traceback" not in running.log, running.log


TOO_LARGE = {
    **{kind: claiming(kind, 16_000) for kind in KINDS},
    "frames": gif_of_dots(41, canvas=1000),
    "a frame outside the canvas": gif_of_dots(1, left=60_000),
    "countless frames": gif_of_dots(1_000_000),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_past_the_limit(db, case):
    with refused("LIMIT_EXCEEDED", "max_image_pixels is 40,000,000"):
        db.put_artifact(TOO_LARGE[case])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["png", "webp"])
def test_right_at_the_limit(db, kind):
    data = io.BytesIO()
    Image.new("RGBA", (8000, 5000)).save(data, kind, compress_level=1, lossless=True, method=0)
    put = db.put_artifact(data.getvalue())
    assert (put.width, put.height) == (8000, 5000)


@pytest.mark.parametrize(
    ("kind", "options"), [("png", {}), ("gif", {}), ("webp", {}), ("webp", {"lossless": True})]
)
def test_pixels_count_over_all_frames(kind, options):
    for frames in (1, 3):
        data, pixels = picture(kind, (60, 40), frames, **options), 2400 * frames
        assert measure(data, f"image/{kind}", pixels) == (60, 40)
        with pytest.raises(TooManyPixels):
            measure(data, f"image/{kind}", pixels - 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_frame_must_be_whole(db, kind):
    data = picture(kind, (200, 200), frames=1 if kind == "jpeg" else 3)
    for length in (14, len(data) * 9 // 10):
        with refused("INVALID_INPUT", f"cannot be read as image/{kind}"):
            db.put_artifact(data[:length])
    assert db.put_artifact(data).width == 200


def test_images_as_cameras_and_editors_save_them(db):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    for data in (
        picture("png", pnginfo=metadata),
        picture("mpo", frames=2),
        picture("jpeg", progressive=True) + b"a trailer",
    ):
        assert db.put_artifact(data).width == 30


def test_the_checker_is_replaced_if_it_dies_and_ends_with_the_daemon(own_daemon):
    def checkers():
        lists = Path(f"/proc/{own_daemon.pid}/task").glob("*/children")
        children = [pid for path in lists for pid in path.read_text().split()]
        return [int(pid) for pid in children if b"images.worker" in command_of(pid)]

    def command_of(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return b""

    with own_daemon.connect() as db:
        db.put_artifact(picture())
        [first] = checkers()
        os.kill(first, signal.SIGKILL)
        # Its command line is gone before all its threads are, and only then has it ended.
        status = Path(f"/proc/{first}/status")
        wait_until(lambda: all(s in status.read_text() for s in ("(zombie)", "Threads:\t1\n")))
        assert db.put_artifact(picture("gif")).width == 30
        [second] = checkers()
    own_daemon.kill()
    wait_until(lambda: not command_of(second))
