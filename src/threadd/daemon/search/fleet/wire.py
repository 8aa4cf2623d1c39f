"""What a daemon and a searcher say to each other. It is no part of the API.

Each call is a gRPC stream of frames. A failure travels in a frame too, so that the asking daemon
can tell the searcher's answer from a broken connection.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from threadd.daemon.core.confinement import Confined

SERVICE = "threadd.fleet.Searcher"
# Every searcher's certificate has this name. The one on the roster is the only one trusted.
SERVER_NAME = "searcher"

# The headers.
SECRET = "secret-bin"
NAMESPACE, _USER, _THREAD = "namespace-bin", "user-bin", "thread-bin"
PATIENT = "patient"
COMPACTION = "compaction-bin"

# The first byte of a frame, and what follows it.
PAGE = b"p"  # a reply
ERROR = b"e"  # a v1.Error
BEHIND = b"b"  # nothing: the index is catching up, so ask another searcher
PULSE = b"."  # nothing: the searcher is still at work

PULSE_SECONDS = 0.5
# A searcher that sends no frame for this long counts as frozen.
SILENCE_SECONDS = 3


def namespace_headers(namespace: str) -> list[tuple[str, Any]]:
    """A confined caller's namespace takes its confinement along, for the searcher to enforce."""
    texts = {NAMESPACE: namespace}
    if isinstance(namespace, Confined):
        texts |= {_USER: namespace.user, _THREAD: namespace.thread_uid}
    return [(name, text.encode()) for name, text in texts.items()]


def namespace_in(headers: Mapping[str, Any]) -> str:
    name: str = headers[NAMESPACE].decode()
    if _USER in headers:
        return Confined.to(name, headers[_USER].decode(), headers[_THREAD].decode())
    return name


def digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
