"""What the blocking and async clients share: gRPC settings, error mapping and deadlines."""

import logging
import math
import os
import random
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import grpc
from google.rpc import error_details_pb2, status_pb2

from threadd import v1
from threadd._version import __version__
from threadd.client import tls
from threadd.common import pipe, tracing
from threadd.common.endpoint import Endpoint
from threadd.common.errors import Error, InvalidInput, Reason, Unavailable, failure, quoted
from threadd.common.home import SOCKET_NAME, Home, socket_address

log = logging.getLogger("threadd")

DEFAULT_TIMEOUT = 30.0
DEFAULT_RETRY_FOR = 10.0

_OPTIONS = [
    # Leave message sizes to the daemon's limit, so that raising it needs no change here.
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # Keep the backoff short and private to the channel, so that a restarted daemon is found at
    # once.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]
# A dead host closes no connection. Keepalives detect it in time to renew a lease elsewhere.
_TCP_OPTIONS = [
    ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, the time allowed to connect
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
]
# A socket's path may hold a comma, so split only at commas that another address follows.
_BETWEEN_ADDRESSES = re.compile(r"\s*,\s*(?=unix:|[^,/]*:[0-9]+\s*(?:,|$)|$)")

# How gRPC itself reports a connection that is missing, or that broke during the call.
_BROKEN = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
_BROKEN_DETAILS = ("Stream removed", "RST_STREAM", "Socket closed")


@dataclass(frozen=True)
class Target:
    """A daemon's address, with the headers and credentials that each call to it carries."""

    address: str
    namespace: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    # The credentials that the caller passed, if any.
    credentials: grpc.ChannelCredentials | None
    # Set if the daemon is the local one, which the client may start.
    home: Home | None

    @classmethod
    def find(
        cls,
        address: str | Sequence[str] | None,
        namespace: str | None,
        token: str | None,
        credentials: grpc.ChannelCredentials | None,
    ) -> list["Target"]:
        """Make a Target for each address. The environment fills in what the caller left out."""
        address = address or os.environ.get("THREADD_ADDR")
        namespace = namespace or os.environ.get("THREADD_NAMESPACE") or "default"
        token = (os.environ.get("THREADD_TOKEN", "") if token is None else token).strip()
        try:
            headers = [("threadd-namespace", quote(namespace, safe=""))]
        except UnicodeEncodeError:
            raise InvalidInput(f"the namespace {quoted(namespace)} is not valid text") from None
        if not (token.isascii() and token.isprintable()):
            raise InvalidInput("the token holds characters that no token has; copy it again")
        if token:
            headers.append(("authorization", f"Bearer {token}"))
        if not address:
            home = Home.find()
            return [cls(home.address(), namespace, tuple(headers), credentials, home)]
        if isinstance(address, str):
            address = [part for part in _BETWEEN_ADDRESSES.split(address) if part] or [address]
        return [
            cls(place, namespace, tuple(headers), credentials, None)
            for place in map(_grpc_target, address)
        ]

    @cached_property
    def channel_credentials(self) -> grpc.ChannelCredentials | None:
        endpoint = None if self.address.startswith("unix:") else Endpoint.parse(self.address)
        return self.credentials or (tls.credentials_for(endpoint) if endpoint else None)

    @cached_property
    def pipe_path(self) -> bytes | None:
        """Where a daemon on this machine has its pipe: beside its socket."""
        folder, _, name = self.address.rpartition("/")
        if not folder.startswith("unix:") or name != SOCKET_NAME or self.credentials:
            return None
        return unquote_to_bytes(f"{folder.removeprefix('unix:')}/{pipe.SOCKET_NAME}")

    @property
    def channel_options(self) -> list[tuple[str, int]]:
        return _OPTIONS if self.address.startswith("unix:") else _OPTIONS + _TCP_OPTIONS

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """The headers for a call that is made now, with which it joins the caller's trace."""
        return (*self.headers, *tracing.headers().items())

    @property
    def token(self) -> str:
        return dict(self.headers).get("authorization", "").removeprefix("Bearer ")

    def error(self, failed: Any) -> Error:
        """The typed error for a failed gRPC call."""
        return self._located(self._typed(failed))

    def reported(self, error: v1.Error) -> Error:
        """The typed error for a call that failed on the pipe."""
        if error.reason == "UNIMPLEMENTED":
            return Error(self._outdated("does not know this call"), error.reason)
        return self._located(failure(error.reason, error.message, **error.metadata))

    def broken(self) -> Error:
        message = f"cannot reach the daemon at {self.address} (the connection broke)"
        return self._located(Unavailable(message))

    def _located(self, error: Error) -> Error:
        if isinstance(error, Unavailable):
            error.metadata["address"] = self.address
        return error

    def timeout_error(self) -> Unavailable:
        message = f"the daemon at {self.address} did not answer within the timeout"
        return Unavailable(message, metadata={"address": self.address})

    def warn_if_outdated(self, version: str) -> None:
        """Warn instead of failing, since most calls work and daemons are upgraded one by one."""
        if _release(version) < _release(__version__):
            log.warning("%s", self._outdated(f"runs {version}, and would ignore newer options"))

    def _outdated(self, symptom: str) -> str:
        remedy = (
            "run `threadd stop`, and start it again"
            if self.address.startswith("unix:")
            else "upgrade threadd on its host, and restart it there"
        )
        return (
            f"the daemon at {self.address} is older than this client ({__version__}): it {symptom};"
            f" {remedy}"
        )

    def _typed(self, failed: Any) -> Error:
        code, details = failed.code(), failed.details() or ""
        for key, value in failed.trailing_metadata() or ():
            if key == "grpc-status-details-bin":
                status = status_pb2.Status.FromString(value)
                info = error_details_pb2.ErrorInfo()
                if any(item.Unpack(info) and info.domain == "threadd" for item in status.details):
                    return failure(info.reason, status.message or details, **info.metadata)
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return Error(self._outdated("does not know this call"), code.name)
        if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            # sent by a proxy
            return failure(code.name, f"{self.address} refused the call: {details}")
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return self.timeout_error()
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
            return failure(
                Reason.LIMIT_EXCEEDED,
                f"the message is past the limit max_request_bytes ({details}); use smaller calls",
                limit="max_request_bytes",
            )
        if code in _BROKEN or any(symptom in details for symptom in _BROKEN_DETAILS):
            cause = details.rpartition("last error: ")[2]
            if "unix:" in cause:  # gRPC names the socket twice more before the reason
                cause = cause.rpartition(": ")[2]
            problem = f"cannot reach the daemon at {self.address}{self._tls_mode} ({cause})"
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                problem += "; set THREADD_TLS_CA to the certificate that signed the daemon's"
            return Unavailable(problem)
        return Error(f"the call to {self.address} failed with {code.name}: {details}", code.name)

    @property
    def _tls_mode(self) -> str:
        """Name the TLS mode in errors, since gRPC reports a mismatch only as a closed socket."""
        if self.address.startswith("unix:"):
            return ""
        return " with TLS" if self.channel_credentials else " without TLS"


def closed() -> Unavailable:
    return Unavailable("the client is closed; connect again")


class Deadline:
    """The time that one call has left, and the backoff between its attempts."""

    def __init__(self, timeout: float, retry_for: float) -> None:
        self._end = time.monotonic() + timeout
        self._retry_for = retry_for
        self._first_failure = math.inf
        self._pause = 0.01

    @property
    def left(self) -> float | None:
        """Seconds until the deadline; None without one."""
        return None if math.isinf(self._end) else max(self._end - time.monotonic(), 0)

    def pause(self, at_least: float = 0) -> float | None:
        """How long to wait after a failure; None to give up."""
        now = time.monotonic()
        self._first_failure = min(self._first_failure, now)
        self._pause = min(self._pause * 2, 0.25)
        pause = at_least + self._pause * random.uniform(0.5, 1)
        give_up = min(self._end, self._first_failure + self._retry_for)
        return pause if now + pause < give_up else None


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", version)[:3]]


def _grpc_target(address: str) -> str:
    """Validate an address, and escape a socket's path because gRPC reads it as a URL."""
    if address.startswith("unix:"):
        path = Path(address.removeprefix("unix:").removeprefix("//"))
        if path.name and os.path.isdir(path.parent):
            return socket_address(path.absolute())
        return address
    if endpoint := Endpoint.parse(address):
        return str(endpoint)
    raise InvalidInput(f"the address {quoted(address)} is neither unix:PATH nor HOST:PORT")
