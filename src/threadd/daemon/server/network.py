"""The settings for TCP and HTTP. Unsafe or unusable ones are refused when the object is made."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

from threadd.common.endpoint import Endpoint
from threadd.common.errors import InvalidInput, needs_extra, quoted
from threadd.daemon.server.tls import Tls

# How long a listener waits for the calls in progress, when the daemon stops.
DRAIN_SECONDS = 10

_HTTP_LIBRARIES = ("connectrpc", "starlette", "uvicorn")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/?#@*\s]+")


@dataclass(frozen=True)
class Network:
    # Where gRPC is served, and where HTTP is. Either may be None.
    listen: Endpoint | None = None
    http: Endpoint | None = None
    # The sites whose pages may call over HTTP.
    origins: tuple[str, ...] = ()
    tls: Tls | None = None
    tls_by_proxy: bool = False

    def __post_init__(self) -> None:
        for flag, endpoint in (("--listen", self.listen), ("--http", self.http)):
            if endpoint and not (self.tls or self.tls_by_proxy or endpoint.is_loopback):
                raise InvalidInput(
                    f"{flag} {endpoint} is not on loopback, so it needs TLS: give --tls-cert and"
                    " --tls-key (or THREADD_TLS_SERVER_CERT and THREADD_TLS_SERVER_KEY), or"
                    " --tls-by-proxy if a proxy in front provides it"
                )
        if self.http and not all(map(find_spec, _HTTP_LIBRARIES)):
            raise InvalidInput(needs_extra("--http", "http"))
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise InvalidInput(
                    f"--cors-origin {quoted(origin)} is no origin; give a scheme and a host, with"
                    " no path, such as https://app.example.com or http://localhost:3000"
                )
