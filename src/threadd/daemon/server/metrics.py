"""Prometheus metrics. Unless they are asked for, no call passes through here.

No label comes from a caller, so the series are few and tell nothing of any conversation.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import cache, partial
from typing import Any

import prometheus_client as prometheus
from google.protobuf.descriptor import MethodDescriptor
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from threadd._version import __version__
from threadd.common.endpoint import Endpoint
from threadd.common.errors import Error, Reason
from threadd.daemon.core.gc import collector
from threadd.daemon.core.store import Store
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.grpc import methods
from threadd.daemon.server.handlers import Handler
from threadd.daemon.server.stats import Stats
from threadd.daemon.storage.engine import LogEntry

log = logging.getLogger(__name__)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SCRAPE_SECONDS = 5


@asynccontextmanager
async def serving(
    endpoint: Endpoint,
    store: Store,
    stats: Stats,
    admission: Admission,
    handlers: Mapping[str, Handler],
) -> AsyncIterator[dict[str, Handler]]:
    """Answer scrapes, and give the handlers to use in place of `handlers`."""
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    registry.register(_State(store, stats, admission))
    calls = _Calls(registry)
    try:
        server, _ = prometheus.start_http_server(endpoint.port, endpoint.host.strip("[]"), registry)
    except OSError as error:
        raise Error(f"cannot serve metrics on {endpoint}: {error.strerror}") from None
    log.info("metrics are at http://%s/metrics", endpoint._replace(port=server.server_port))
    described = (method for service in methods.SERVICES for method in service.methods)
    try:
        yield {method.name: calls.measured(method, handlers[method.name]) for method in described}
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()


class _Calls:
    def __init__(self, registry: prometheus.CollectorRegistry) -> None:
        shared: dict[str, Any] = {"namespace": "threadd", "registry": registry}
        ended = prometheus.Counter("calls", "Calls that ended.", ["call", "outcome"], **shared)
        seconds = prometheus.Histogram(
            "call_seconds", "Time to answer, streams aside.", ["call"], buckets=_BUCKETS, **shared
        )
        streams = prometheus.Gauge("open_streams", "Streams in progress.", ["call"], **shared)
        # Looking up a label costs more than counting.
        self._ended, self._seconds = cache(ended.labels), cache(seconds.labels)
        self._streams = cache(streams.labels)

    def measured(self, method: MethodDescriptor, handler: Handler) -> Handler:
        measure = self._stream if method.server_streaming else self._single
        return partial(measure, method.name, handler)

    async def _single(self, call: str, handler: Handler, namespace: str, request: Any) -> Any:
        began = time.perf_counter()
        try:
            with self._counted(call):
                return await handler(namespace, request)
        finally:
            self._seconds(call).observe(time.perf_counter() - began)

    async def _stream(
        self, call: str, handler: Handler, namespace: str, request: Any
    ) -> AsyncIterator[Any]:
        with self._counted(call), self._streams(call).track_inprogress():
            async with aclosing(handler(namespace, request)) as pages:
                async for page in pages:
                    yield page

    @contextmanager
    def _counted(self, call: str) -> Iterator[None]:
        outcome = "CANCELLED"
        try:
            yield
            outcome = "OK"
        except Exception as error:
            outcome = str(error.reason if isinstance(error, Error) else Reason.INTERNAL)
            raise
        finally:
            self._ended(call, outcome).inc()


class _State(Collector):
    """What is looked up at each scrape, which runs in the HTTP server's thread."""

    def __init__(self, store: Store, stats: Stats, admission: Admission) -> None:
        self._store, self._stats, self._admission = store, stats, admission
        self._loop = asyncio.get_running_loop()
        self._changes = 0
        store.engine.listen(self._on_commit)

    def collect(self) -> Iterator[Metric]:
        counter, gauge, admission = CounterMetricFamily, GaugeMetricFamily, self._admission
        release = gauge("threadd_build_info", "The daemon's release.", labels=["version"])
        release.add_metric([__version__], 1)
        yield release
        yield counter("threadd_changes", "Entries added to the change log.", self._changes)
        yield counter("threadd_overloaded", "Calls refused as overload.", admission.refused)
        yield gauge("threadd_describedin_hand", "Calls that count for max_calls.", admission.calls)
        yield gauge("threadd_store_bytes", "The store's size.", self._ask(self._stats.disk_bytes))
        freeing = self._ask(lambda: self._store.read(collector.has_work))
        yield gauge("threadd_freeing", "1 while deleted data is being freed.", freeing)

    def _on_commit(self, logged: Sequence[LogEntry]) -> None:
        self._changes += len(logged)

    def _ask(self, question: Callable[[], Coroutine[Any, Any, int]]) -> float:
        """A store that cannot answer must not hide the other metrics."""
        try:
            return asyncio.run_coroutine_threadsafe(question(), self._loop).result(_SCRAPE_SECONDS)
        except (Error, TimeoutError):
            return math.nan
