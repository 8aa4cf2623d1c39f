"""Sets up tracing from the standard OTEL_* variables. It is off unless they name a destination."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata
from typing import TYPE_CHECKING

from threadd._version import __version__
from threadd.common.errors import Error, needs_extra, quoted
from threadd.daemon.server.handlers import METHODS

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

    from threadd.daemon.spans import Tracer

log = logging.getLogger(__name__)

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@asynccontextmanager
async def started() -> AsyncIterator["Tracer | None"]:
    """Bad settings only get a warning: a daemon that a program starts inherits the program's."""
    provider = tracer = None
    if exporters := _exporters():
        try:
            from threadd.daemon.spans import Tracer

            provider = _provider(exporters)
            tracer = Tracer(provider, METHODS.values())
            log.info("calls are traced, through %s", ", ".join(exporters))
        except ImportError:
            log.warning(
                "calls are not traced, though OTEL_* variables ask for it; %s",
                needs_extra("tracing", "otel"),
            )
        except Exception as error:
            log.warning("calls are not traced; check the OTEL_* variables: %s", error)
    try:
        yield tracer
    finally:
        if provider:
            await asyncio.to_thread(provider.shutdown)  # It sends the last spans.


def _exporters() -> list[str]:
    """The names of their entry points."""
    if _variable("OTEL_SDK_DISABLED") == "true":
        return []
    default = "otlp" if _otlp_variable("ENDPOINT") else "none"
    names = [name.strip() for name in (_variable("OTEL_TRACES_EXPORTER") or default).split(",")]
    protocol = _otlp_variable("PROTOCOL") or "http/protobuf"
    otlp = _OTLP_EXPORTERS.get(protocol, protocol)
    return [otlp if name == "otlp" else name for name in names if name not in ("", "none")]


def _provider(exporters: list[str]) -> "TracerProvider":
    """The SDK reads the other variables itself."""
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    installed = metadata.entry_points(group="opentelemetry_traces_exporter")
    if lacking := set(exporters) - installed.names:
        if lacking <= set(_OTLP_EXPORTERS.values()):
            raise ImportError
        raise Error(f"no exporter for {quoted(min(lacking))} is installed")
    defaults = Resource.create({"service.name": "threadd", "service.version": __version__})
    resource = defaults.merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in exporters:
        provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    return provider


def _otlp_variable(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
