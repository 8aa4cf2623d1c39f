"""Prometheus metrics, which are kept only if `--metrics` asks for them.

No label comes from a caller, so the series are few and reveal nothing of any conversation.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache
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
from threadd.daemon.server.dispatch import Measure
from threadd.daemon.server.stats import Stats
from threadd.daemon.storage.engine import LogEntry

log = logging.getLogger(__name__)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SCRAPE_SECONDS = 5


@asynccontextmanager
async def serving(
    endpoint: Endpoint, store: Store, stats: Stats, admission: Admission
) -> AsyncIterator[Measure]:
    """Answer scrapes. The block gets the function with which the dispatcher measures calls."""
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    registry.register(_State(store, stats, admission))
    calls = _Calls(registry)
    try:
        server, _ = prometheus.start_http_server(endpoint.port, endpoint.host.strip("[]"), registry)
    except OSError as error:
        raise Error(f"cannot serve metrics on {endpoint}: {error.strerror}") from None
    log.info("metrics are at http://%s/metrics", endpoint._replace(port=server.server_port))
    try:
        yield calls.measure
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
        # Labels are cached, because looking one up costs more than counting does.
        self._ended, self._seconds = cache(ended.labels), cache(seconds.labels)
        self._streams = cache(streams.labels)

    @contextmanager
    def measure(self, method: MethodDescriptor) -> Iterator[None]:
        call, outcome = method.name, "CANCELLED"
        is_stream = method.server_streaming
        try:
            with (
                self._streams(call).track_inprogress() if is_stream else self._seconds(call).time()
            ):
                yield
            outcome = "OK"
        except Exception as error:
            outcome = str(error.reason if isinstance(error, Error) else Reason.INTERNAL)
            raise
        finally:
            self._ended(call, outcome).inc()


class _State(Collector):
    """The metrics that are looked up at each scrape. A scrape runs in the HTTP server's thread."""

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
        yield gauge("threadd_calls_in_hand", "Calls that count for max_calls.", admission.calls)
        yield gauge("threadd_store_bytes", "The store's size.", self._ask(self._stats.disk_bytes))
        freeing = self._ask(lambda: self._store.read(collector.has_work))
        yield gauge("threadd_freeing", "1 while deleted data is being freed.", freeing)

    def _on_commit(self, logged: Sequence[LogEntry]) -> None:
        self._changes += len(logged)

    def _ask(self, question: Callable[[], Coroutine[Any, Any, int]]) -> float:
        """NaN if the store cannot answer, so that the other metrics are still served."""
        try:
            return asyncio.run_coroutine_threadsafe(question(), self._loop).result(_SCRAPE_SECONDS)
        except (Error, TimeoutError):
            return math.nan
