"""Makes an OpenTelemetry span of each call. This module is loaded only while tracing is on.

A span holds nothing that a caller chose: no id, no namespace, and no error's message, which may
quote content.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from threadd import v1
from threadd._version import __version__
from threadd.common import tracing
from threadd.common.errors import Error, Reason

# Spans are made on the event loop. The Python client merges no more writes than this.
_MOST_WRITES = 256
_W3C = TraceContextTextMapPropagator()
# Other outcomes, such as THREAD_NOT_FOUND, are answers and not failures of the daemon.
_FAULTS = {Reason.UNAVAILABLE, Reason.OVERLOADED, Reason.DISK_FULL, Reason.DAMAGED, Reason.INTERNAL}


@dataclass(slots=True)
class Traced:
    """What the dispatcher notes of a call, from which a Batch's writes get their spans."""

    request: Message | None = None
    reply: Message | None = None


class Tracer:
    def __init__(self, provider: trace.TracerProvider, methods: Iterable[MethodDescriptor]) -> None:
        self._tracer = provider.get_tracer("threadd", __version__)
        # The name of each call's span, by that of its request.
        self._names = {
            method.input_type.name: f"{method.containing_service.full_name}/{method.name}"
            for method in methods
        }

    def api_call(
        self, method: MethodDescriptor, headers: Mapping[str, Any]
    ) -> AbstractContextManager[Traced]:
        return self.call(self._names[method.input_type.name], headers)

    @contextmanager
    def call(self, name: str, headers: Mapping[str, Any]) -> Iterator[Traced]:
        """threadd's own clients send W3C's headers, so those count whatever OTEL_PROPAGATORS is."""
        parent = propagate.extract(headers, _W3C.extract(headers, Context()))
        began, traced, outcome = time.time_ns(), Traced(), "CANCELLED"
        span = self._start(name, parent, began)
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield traced
            outcome = "OK"
        except Exception as error:
            outcome = str(error.reason if isinstance(error, Error) else Reason.INTERNAL)
            raise
        finally:
            if isinstance(traced.request, v1.BatchRequest):
                self._add_writes(traced.request, traced.reply, span, began, outcome)
            _end(span, outcome)

    def _add_writes(
        self, batch: v1.BatchRequest, reply: Message | None, span: Span, began: int, outcome: str
    ) -> None:
        """A write that was merged into the Batch gets a span in its own caller's trace."""
        results = reply.results if isinstance(reply, v1.BatchResponse) else ()
        for index, sent in enumerate(batch.traces[: min(len(batch.writes), _MOST_WRITES)]):
            write = batch.writes[index]
            if sent.traceparent and (kind := write.WhichOneof("request")):
                headers = {tracing.PARENT: sent.traceparent, tracing.STATE: sent.tracestate}
                name = self._names[getattr(write, kind).DESCRIPTOR.name]
                parent, link = _W3C.extract(headers, Context()), Link(span.get_span_context())
                own = self._start(name, parent, began, link)
                _end(own, (results[index].error.reason or outcome) if results else outcome)

    def _start(self, name: str, parent: Context, began: int, *links: Link) -> Span:
        attributes = {"rpc.system.name": "threadd", "rpc.method": name}
        return self._tracer.start_span(name, parent, SpanKind.SERVER, attributes, links, began)


def _end(span: Span, outcome: str) -> None:
    span.set_attribute("rpc.response.status_code", outcome)
    if outcome in _FAULTS:
        span.set_attribute("error.type", outcome)
        span.set_status(StatusCode.ERROR)
    span.end()
