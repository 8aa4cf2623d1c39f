"""An OpenTelemetry collector on loopback, which keeps the spans that it is sent."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

_PATIENCE_SECONDS = 60


@dataclass
class Span:
    proto: object
    resource: dict

    def __getattr__(self, name):
        return getattr(self.proto, name)

    @property
    def call(self):
        return self.name.rpartition("/")[2]

    @property
    def attributes(self):
        return _texts(self.proto.attributes)

    def is_child_of(self, parent):
        """`parent` is a span of the SDK."""
        context = parent.get_span_context()
        ids = int.from_bytes(self.trace_id), int.from_bytes(self.parent_span_id)
        return ids == (context.trace_id, context.span_id)


class Collector:
    """Started by a `with` block. It takes OTLP both over HTTP and over gRPC."""

    def __init__(self):
        self.spans, self.received = [], b""
        self._changed = threading.Condition()

    def __enter__(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                collector.Export(otlp.ExportTraceServiceRequest.FromString(body), None)
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=[0.02]).start()
        self._grpc = grpc.server(ThreadPoolExecutor(2))
        otlp_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        self._ports = {
            "http/protobuf": self._http.server_port,
            "grpc": self._grpc.add_insecure_port("127.0.0.1:0"),
        }
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(None).wait()

    def env(self, protocol="http/protobuf"):
        """For a daemon that is to send its spans here."""
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
            "no_proxy": "127.0.0.1",
        }

    def wait_for(self, condition):
        """The first span that meets the condition."""
        with self._changed:
            found = self._changed.wait_for(
                lambda: next(filter(condition, self.spans), None), _PATIENCE_SECONDS
            )
        assert found, [span.name for span in self.spans]
        return found

    def child_of(self, parent, call):
        return self.wait_for(lambda span: span.call == call and span.is_child_of(parent))

    def Export(self, request, context):
        with self._changed:
            self.received += request.SerializeToString()
            for sent in request.resource_spans:
                resource = _texts(sent.resource.attributes)
                self.spans += (Span(s, resource) for scope in sent.scope_spans for s in scope.spans)
            self._changed.notify_all()
        return otlp.ExportTraceServiceResponse()


def _texts(attributes):
    return {pair.key: pair.value.string_value for pair in attributes}
