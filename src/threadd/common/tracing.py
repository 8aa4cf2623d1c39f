"""The caller's OpenTelemetry trace, as the W3C headers with which a call joins it."""

import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.propagators.textmap import TextMapPropagator

PARENT, STATE = "traceparent", "tracestate"


def headers() -> dict[str, str]:
    """Empty unless the program is in a span. One that has not loaded OpenTelemetry is in none."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        _propagator().inject(carrier)
    return carrier


@cache
def _propagator() -> "TextMapPropagator":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
