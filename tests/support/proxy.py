"""A gRPC server in front of a daemon, which shows and delays what a waiter for a lease is told."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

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
        self.start()

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self._server.add_insecure_port(self.address)
        self._server.start()

    def stop(self):
        """Break every connection."""
        self.delivers.set()
        self._server.stop(None).wait()
        self.await_idle()

    def close(self):
        self.stop()
        self._channel.close()

    def await_waiter(self):
        """Wait until one more waiter has a place in line. The event is set when its call ends."""
        return self._waits.get(timeout=PATIENCE)

    def await_idle(self):
        """Wait until every call so far has ended, and been cancelled at the daemon."""
        assert all(ended.wait(PATIENCE) for ended in self._endings), "a call is still open"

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
