"""What the clients make of each failure, from a server that fails on request."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from support.languages import Refusal, by_grpc, refused

import threadd
from threadd import v1
from threadd.common.errors import TABLE
from threadd.common.home import socket_address
from threadd.v1 import store_pb2_grpc

pytestmark = by_grpc


class Failing(store_pb2_grpc.StoreServiceServicer):
    def __init__(self):
        self.batches = []

    def Ping(self, request, context):
        return v1.PingResponse()

    def Get(self, request, context):
        """Fails for the reason that stands in place of the id."""
        self.fail(request.thread_id, context)

    def Batch(self, request, context):
        self.batches.append(request)
        if len(self.batches) == 1:
            self.fail("OVERLOADED", context)
        if len(self.batches) == 3:
            self.fail("DISK_FULL", context)
        return v1.BatchResponse()

    def fail(self, reason, context):
        code = grpc.StatusCode[TABLE.get(reason, (None, "UNKNOWN"))[1]]
        status = status_pb2.Status(code=code.value[0], message="blå 100%")
        info = error_details_pb2.ErrorInfo(reason=reason, domain="threadd", metadata={"a": "b"})
        status.details.add().Pack(info)
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(code, status.message)


@pytest.fixture
def failing(tmp_path):
    service, server = Failing(), grpc.server(ThreadPoolExecutor(1))
    service.env = {"THREADD_ADDR": socket_address(tmp_path / "s")}
    store_pb2_grpc.add_StoreServiceServicer_to_server(service, server)
    server.add_insecure_port(service.env["THREADD_ADDR"])
    server.start()
    yield service
    server.stop(None).wait()


def test_each_reason_has_the_class_that_python_gives_it(driver, failing):
    driver.connect(failing.env, retry_ms=1)
    for reason in [*TABLE, "FROM_A_NEWER_DAEMON"]:
        with pytest.raises(Refusal, match="blå 100%") as caught:
            driver.get(key=reason)
        classes = type(threadd.errors.failure(reason, "")).mro()
        assert caught.value.kinds == {
            kind.__name__ for kind in classes[: classes.index(threadd.Error)]
        }
        assert (caught.value.reason, caught.value.metadata["a"]) == (reason, "b")


def test_a_retry_keeps_its_ids_and_a_full_disk_gets_none(driver, failing):
    batch = {"writes": [{"create": {}}, {"delete": {}}, {"create": {"request_id": "mine"}}]}
    driver.connect(failing.env).call(method="Batch", request=batch)
    with refused("Unavailable", "DISK_FULL"):
        driver.call(method="Batch", request=batch)
    first, retried, another = [
        [write.ListFields()[0][1].request_id for write in sent.writes] for sent in failing.batches
    ]
    assert first == retried, "ONCE"
    assert first[2] == "mine"
    assert len({*first, *another} - {""}) == 5


@pytest.mark.parametrize("method", ["Create", "List", "PutArtifact"])
def test_an_unknown_call_says_that_the_daemon_is_older(driver, failing, method):
    with pytest.raises(Refusal, match=r"UNIMPLEMENTED.*older than this client.*`threadd stop`"):
        driver.connect(failing.env).call(method=method)
