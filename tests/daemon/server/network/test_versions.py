"""A client that is newer than the daemon says so, and how to restart it."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from support.network import mint

import threadd
from threadd import v1
from threadd.common.home import socket_address
from threadd.v1 import store_pb2_grpc


@pytest.fixture
def old_daemon(tmp_path):
    """The address of a daemon that knows no call but Ping."""

    class Old(store_pb2_grpc.StoreServiceServicer):
        def Ping(self, request, context):
            return v1.PingResponse(version="0.0.1")

    server = grpc.server(ThreadPoolExecutor(1))
    store_pb2_grpc.add_StoreServiceServicer_to_server(Old(), server)
    server.add_insecure_port(address := socket_address(tmp_path / "old.sock"))
    server.start()
    yield address
    server.stop(None).wait()


def test_an_unknown_call(old_daemon):
    with threadd.connect(old_daemon) as db:
        for call in (db.thread("a", check=False).turns, lambda: db.thread("a", check=False).fork()):
            with pytest.raises(threadd.Error, match=r"older than this client.*`threadd stop`"):
                call()


@pytest.mark.parametrize(
    ("client", "warns"), [(threadd.__version__, False), ("0.0.9", False), ("999.0.0rc1", True)]
)
def test_an_older_release_gets_a_warning(daemon, monkeypatch, caplog, client, warns):
    secret = mint(daemon, "read")
    monkeypatch.setattr("threadd.client.transport.__version__", client)
    daemon.connect().close()
    daemon.remote(secret).close()
    assert len(caplog.messages) == 2 * warns
    for message, remedy in zip(caplog.messages, ("`threadd stop`", "on its host"), strict=False):
        assert f"runs {threadd.__version__}" in message
        assert remedy in message
