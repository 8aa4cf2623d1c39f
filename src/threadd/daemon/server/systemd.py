"""Telling systemd that the daemon serves, so that units which come after it find it ready."""

import os
import socket
from contextlib import suppress


def notify_ready() -> None:
    if not (address := os.environ.pop("NOTIFY_SOCKET", "")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        abstract = address.startswith("@")
        channel.sendto(b"READY=1", "\0" + address[1:] if abstract else address)
