"""A caller that hangs up in the middle of a stream."""

import grpc
import pytest
from support.relay import Relay

import threadd
from threadd import v1
from threadd.v1 import artifact_pb2_grpc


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
