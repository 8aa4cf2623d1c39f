"""A server in front of a daemon, which shows and delays what a waiter for a lease is told."""

import queue
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from support.relay import Forwarder

from threadd import v1
from threadd.common.home import socket_address

PATIENCE = 60


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, path, daemon):
        self.address = socket_address(path)
        # The name of each call so far.
        self.calls = []
        # While this is clear, a lease that the daemon hands over does not reach the waiter.
        self.delivers = threading.Event()
        self.delivers.set()
        self._endings = []
        self._waits = queue.SimpleQueue()
        self._channel = grpc.insecure_channel(daemon.address)
        self._is_serving = False
        self._forwarder = Forwarder.for_http(self.address, daemon, self._tap)
        self.start()

    def start(self):
        self._is_serving = True
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self._server.add_insecure_port(self.address)
        self._server.start()

    def stop(self):
        """Break every connection."""
        self._is_serving = False
        self.delivers.set()
        self._forwarder.break_connections()
        self._server.stop(None).wait()
        self.await_idle()

    def close(self):
        self.stop()
        self._channel.close()
        self._forwarder.close()

    def await_waiter(self):
        """Wait until one more waiter has a place in line. The event is set when its call ends."""
        return self._waits.get(timeout=PATIENCE)

    def await_idle(self):
        """Wait until every call so far has ended, and been cancelled at the daemon."""
        assert all(ended.wait(PATIENCE) for ended in self._endings), "a call is still open"

    def _tap(self):
        """Does for one HTTP connection what `service` does for a gRPC call."""
        ended = None
        try:
            data, from_client = yield
            while True:
                if called := from_client and re.match(rb"POST /[\w.]+/(\w+)", data):
                    self.calls.append(called[1].decode())
                    if ended:
                        ended.set()
                    ended, response = None, b""
                    if called[1] == b"WaitForLease":
                        self._endings.append(ended := threading.Event())
                elif ended and not from_client:
                    # The first page gives the place in line, and the next the lease.
                    if had_place := response.partition(b"\r\n\r\n")[2]:
                        self.delivers.wait(PATIENCE)
                    response += data
                    if not had_place and response.partition(b"\r\n\r\n")[2]:
                        self._waits.put(ended)
                    if response.endswith(b"\r\n0\r\n\r\n"):
                        ended.set()
                data, from_client = yield self._is_serving
        finally:
            if ended:
                ended.set()

    def service(self, details):
        headers = [pair for pair in details.invocation_metadata if pair.key.startswith("threadd")]
        name = details.method.rpartition("/")[2]

        def forward(request, context):
            self.calls.append(name)
            replies = self._channel.unary_stream(details.method)(request, metadata=headers)
            ended = threading.Event()
            if context.add_callback(lambda: (replies.cancel(), ended.set())):
                self._endings.append(ended)
            try:
                for reply in replies:
                    page = name == "WaitForLease" and v1.WaitForLeaseResponse.FromString(reply)
                    if page and page.HasField("lease"):
                        self.delivers.wait(PATIENCE)
                    yield reply
                    if page and page.resume_token:
                        self._waits.put(ended)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata() or ())
                context.abort(error.code(), error.details())

        return grpc.unary_stream_rpc_method_handler(forward)
