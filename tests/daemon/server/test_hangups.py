"""A caller that hangs up in the middle of a call."""

import grpc
import pytest
from support.clients import wait_until
from support.daemons import patched
from support.relay import Relay

import threadd
from threadd import v1
from threadd.testing import Daemon
from threadd.v1 import artifact_pb2_grpc

# Each build of the index waits for the file, and then fails with its text.
BUILD_FAILS = """
import asyncio, pathlib, threadd
from threadd.daemon.search import follower, indexer
async def fail(*_):
    while not (file := pathlib.Path({file!r})).exists():
        await asyncio.sleep(0.05)
    raise {error}(file.read_text())
indexer.index_all = fail
follower._START_SECONDS = 3600
"""


def test_an_upload_that_breaks_off_is_not_taken_for_whole(own_daemon, tmp_path):
    """It states no size, so only the way in which it ends can tell."""
    header = v1.PutArtifactRequest(scope=v1.Scope(namespace=True), data=b"the start")
    pieces = [header, v1.PutArtifactRequest(data=bytes(2_000_000))]
    with Relay(tmp_path / "relay", own_daemon) as relay:
        for number in range(20):
            relay.cut_after(200_000 + number * 50_000)
            with grpc.insecure_channel(relay.address) as channel, pytest.raises(grpc.RpcError):
                artifact_pb2_grpc.ArtifactServiceStub(channel).PutArtifact(iter(pieces))
    own_daemon.restart()  # which lets every call finish
    with own_daemon.connect() as db:
        assert db.artifacts().all() == [], "ATOMIC"
    assert "Traceback" not in own_daemon.log


def test_an_upload_that_promises_a_size_must_give_it(db):
    part = v1.PutArtifactRequest(scope=v1.Scope(namespace=True), data=b"start", size_follows=True)
    with pytest.raises(threadd.InvalidInput, match="without a size"):
        db.call(part)


@pytest.mark.parametrize(
    ("error", "logged", "is_bug"),
    [("threadd.Unavailable", "failed as UNAVAILABLE", False), ("KeyError", "KeyError", True)],
)
@pytest.mark.slow
def test_abandoned_work_that_fails_is_logged_without_its_message(tmp_path, error, logged, is_bug):
    patch = BUILD_FAILS.format(file=str(tmp_path / "file"), error=error)
    with patched(Daemon(), tmp_path, patch) as daemon:
        with daemon.connect(timeout=0.5, retry_for=0) as db:

            def is_building():
                with pytest.raises(threadd.Unavailable):
                    db.search("ferry").all()
                return "building" in daemon.log

            wait_until(is_building)
        (tmp_path / "draft").write_text("confidential")
        (tmp_path / "draft").rename(tmp_path / "file")
        wait_until(lambda: logged in daemon.log or "Traceback" in daemon.log)
        daemon.stop()
        assert logged in daemon.log
        assert ("Traceback" in daemon.log) == is_bug, daemon.log
        assert "confidential" not in daemon.log
