"""The daemon as a client that knows nothing of threadd sees it."""

import json
import shutil
import subprocess

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc

from threadd import v1
from threadd.common.errors import TABLE, Reason

SERVICES = [f"threadd.v1.{name}Service" for name in ("Artifact", "Fork", "Store", "Thread")]


@pytest.fixture
def grpcurl(daemon, namespace):
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")

    def run(what, request=None):
        flags = ["-plaintext", "-H", f"threadd-namespace: {namespace}"]
        flags += ["-d", json.dumps(request)] if request else []
        return subprocess.check_output(["grpcurl", *flags, daemon.address, what], text=True)

    return run


def test_grpcurl_lists_the_services_and_creates_a_thread(grpcurl, db):
    assert set(SERVICES) < set(grpcurl("list").split())
    reply = grpcurl("threadd.v1.StoreService/Create", {"id": "curl", "fields": {"title": "Hi"}})
    assert json.loads(reply)["thread"]["id"] == "curl"
    assert db.thread("curl").info().title == "Hi"


def test_every_service_is_healthy(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        for service in ("", *SERVICES):
            request = health_pb2.HealthCheckRequest(service=service)
            reply = health_pb2_grpc.HealthStub(channel).Check(request)
            assert reply.status == reply.SERVING


@pytest.mark.parametrize(
    ("request_bytes", "code", "reason"),
    [
        (v1.GetRequest(thread_id="nowhere").SerializeToString(), "NOT_FOUND", "THREAD_NOT_FOUND"),
        (b"\x0a\x01\xff", "INVALID_ARGUMENT", "INVALID_INPUT"),
    ],
)
def test_a_failure_has_a_code_and_a_reason(daemon, request_bytes, code, reason):
    with grpc.insecure_channel(daemon.address) as channel, pytest.raises(grpc.RpcError) as failed:
        channel.unary_unary("/threadd.v1.StoreService/Get")(request_bytes)
    details = dict(failed.value.trailing_metadata())["grpc-status-details-bin"]
    info = error_details_pb2.ErrorInfo()
    assert status_pb2.Status.FromString(details).details[0].Unpack(info)
    assert (failed.value.code().name, info.reason, info.domain) == (code, reason, "threadd")


def test_the_proto_describes_every_reason():
    described = {name.removeprefix("ERROR_REASON_") for name in v1.ErrorReason.keys()}  # noqa: SIM118
    assert described - {"UNSPECIFIED"} == set(Reason) == set(TABLE)
