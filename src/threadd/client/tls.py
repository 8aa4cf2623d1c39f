"""Whether a TCP connection uses TLS, and with which certificates, as the environment says."""

import os
from pathlib import Path

import grpc

from threadd.endpoint import Endpoint
from threadd.errors import InvalidInput, quoted


def credentials_for(endpoint: Endpoint) -> grpc.ChannelCredentials | None:
    """None for a plain connection."""
    if not _wanted(endpoint):
        return None
    authority = _pem("THREADD_TLS_CA", "CERTIFICATE")
    certificate = _pem("THREADD_TLS_CERT", "CERTIFICATE")
    key = _pem("THREADD_TLS_KEY", "PRIVATE KEY")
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


def _pem(variable: str, label: str) -> bytes | None:
    if not (path := os.environ.get(variable)):
        return None
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {variable}, {path}: {error.strerror}") from None
    if f"{label}-----".encode() not in data:
        raise InvalidInput(f"{variable}, {path}, holds no {label.lower()} in PEM form")
    return data
