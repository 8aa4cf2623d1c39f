"""HOST:PORT, as the daemon and its clients both read it."""

import ipaddress
import re
from typing import NamedTuple

from threadd.common.errors import Error

_PATTERN = re.compile(r"(\[[0-9A-Fa-f:.]+(?:%\w+)?\]|[\w.-]+):([0-9]{1,5})", re.ASCII)


class Endpoint(NamedTuple):
    # An IPv6 address keeps its brackets.
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint | None":
        found = _PATTERN.fullmatch(text.strip())
        return cls(found[1], int(found[2])) if found and int(found[2]) < 2**16 else None

    @property
    def is_loopback(self) -> bool:
        """Names other than localhost are not resolved, because their address can change."""
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def cannot_listen(endpoint: Endpoint) -> Error:
    return Error(f"cannot listen on {endpoint}; is the port taken, or the host not this machine?")
