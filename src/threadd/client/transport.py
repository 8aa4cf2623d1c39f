"""What both flavours need to talk gRPC: settings, errors and the pace of retries."""

import math
import os
import random
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc
from google.rpc import error_details_pb2, status_pb2

from threadd.errors import Error, InvalidInput, Reason, Unavailable, failure, quoted
from threadd.home import Home, socket_address

DEFAULT_TIMEOUT = 30.0
DEFAULT_RETRY_FOR = 10.0

CHANNEL_OPTIONS = [
    # The daemon's limit decides, both ways, so that raising it needs no change here.
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # A restarted daemon is found at once, and a new client inherits no other's backoff.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]

# How gRPC itself reports a connection that is missing, or that broke during the call.
_BROKEN = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
_BROKEN_DETAILS = ("Stream removed", "RST_STREAM", "Socket closed")


@dataclass(frozen=True)
class Target:
    """Where calls go, and what each carries."""

    address: str
    namespace: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    credentials: grpc.ChannelCredentials | None
    # Set if the daemon is the local one, which the client may start.
    home: Home | None

    @classmethod
    def find(
        cls,
        address: str | None,
        namespace: str | None,
        token: str | None,
        credentials: grpc.ChannelCredentials | None,
    ) -> "Target":
        """Fill what the caller left out from the environment."""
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
        if address:
            return cls(_grpc_target(address), namespace, tuple(headers), credentials, None)
        home = Home.find()
        return cls(home.address(), namespace, tuple(headers), credentials, home)

    def options(self) -> dict[str, Any]:
        """The arguments from which `find` gives this target again."""
        return {
            "address": None if self.home else self.address,
            "namespace": self.namespace,
            "token": dict(self.headers).get("authorization", "").removeprefix("Bearer "),
            "credentials": self.credentials,
        }

    def error(self, failed: Any) -> Error:
        """The typed error for a failed gRPC call."""
        code, details = failed.code(), failed.details() or ""
        for key, value in failed.trailing_metadata() or ():
            if key == "grpc-status-details-bin":
                status = status_pb2.Status.FromString(value)
                info = error_details_pb2.ErrorInfo()
                if any(item.Unpack(info) and info.domain == "threadd" for item in status.details):
                    return failure(info.reason, status.message or details, **info.metadata)
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return self.silence()
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
            return failure(
                Reason.LIMIT_EXCEEDED,
                f"the message is past the limit max_request_bytes ({details}); use smaller calls",
                limit="max_request_bytes",
            )
        if code in _BROKEN or any(sign in details for sign in _BROKEN_DETAILS):
            cause = details.rpartition("last error: ")[2]
            return Unavailable(f"cannot reach the daemon at {self.address} ({cause})")
        return Error(f"the call to {self.address} failed with {code.name}: {details}", code.name)

    def silence(self) -> Unavailable:
        return Unavailable(f"the daemon at {self.address} did not answer within the timeout")


def closed() -> Unavailable:
    return Unavailable("the client is closed; connect again")


class Patience:
    """The time that one call has left, and its pauses between attempts."""

    def __init__(self, timeout: float, retry_for: float) -> None:
        self._deadline = time.monotonic() + timeout
        self._retry_for = retry_for
        self._first_failure = math.inf
        self._pause = 0.01

    @property
    def left(self) -> float | None:
        """Seconds until the deadline; None without one."""
        return None if math.isinf(self._deadline) else max(self._deadline - time.monotonic(), 0)

    def pause(self) -> float | None:
        """How long to wait after a failure; None to give up."""
        now = time.monotonic()
        self._first_failure = min(self._first_failure, now)
        self._pause = min(self._pause * 2, 0.25)
        pause = self._pause * random.uniform(0.5, 1)
        give_up = min(self._deadline, self._first_failure + self._retry_for)
        return pause if now + pause < give_up else None


def _grpc_target(address: str) -> str:
    """People write a socket's path as it is, but gRPC reads it as a URL."""
    if address.startswith("unix:"):
        path = Path(address.removeprefix("unix:").removeprefix("//"))
        if path.name and os.path.isdir(path.parent):
            return socket_address(path.absolute())
    elif ":" not in address:
        raise InvalidInput(f"the address {quoted(address)} is neither unix:PATH nor HOST:PORT")
    return address
