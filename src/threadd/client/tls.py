"""Whether a TCP connection uses TLS, and with which certificates, as the environment says."""

import os
from pathlib import Path

import grpc

from threadd.common import pem
from threadd.common.endpoint import Endpoint
from threadd.common.errors import InvalidInput, quoted


def credentials_for(endpoint: Endpoint) -> grpc.ChannelCredentials | None:
    """The TLS credentials for the endpoint, or None for a plain connection."""
    if not _wanted(endpoint):
        return None
    authority = _pem("THREADD_TLS_CA", "certificate")
    certificate = _pem("THREADD_TLS_CERT", "certificate")
    key = _pem("THREADD_TLS_KEY", "private key")
    if (certificate is None) != (key is None):
        raise InvalidInput("THREADD_TLS_CERT and THREADD_TLS_KEY go together; set both or neither")
    return grpc.ssl_channel_credentials(authority, key, certificate)


def _wanted(endpoint: Endpoint) -> bool:
    choice = os.environ.get("THREADD_TLS", "").strip().lower()
    if choice not in ("", "on", "off"):
        raise InvalidInput(f"THREADD_TLS cannot be {quoted(choice)}: give on or off")
    if choice:
        return choice == "on"
    return not endpoint.is_loopback or bool(os.environ.get("THREADD_TLS_CA"))


def _pem(variable: str, kind: pem.Kind) -> bytes | None:
    path = os.environ.get(variable)
    return pem.read(Path(path), kind, variable) if path else None
