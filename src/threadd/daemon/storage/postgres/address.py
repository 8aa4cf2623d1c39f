"""Where the database is, and how to name it without its password."""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from threadd.common.errors import InvalidInput

# These defaults detect a vanished server within seconds, and pick the primary among several hosts.
_DEFAULTS = {
    "fallback_application_name": "threadd",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
    "target_session_attrs": "read-write",
}
_WHERE = ("host", "hostaddr", "port", "service")
_VARIABLES = {"connect_timeout": "PGCONNECT_TIMEOUT"}
_HOW_TO_WRITE = (
    "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @, /, % or space in the"
    " password percent-encoded, or put the password in PGPASSWORD or ~/.pgpass"
)


@dataclass(frozen=True)
class Address:
    name: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str, flag: str = "--store") -> "Address":
        # No error below may quote libpq's message, the host, the port or the database. libpq echoes
        # the URL, and it parses part of an unescaped password as one of those three.
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, UnicodeError):
            raise InvalidInput(f"{flag} is no valid PostgreSQL URL; {_HOW_TO_WRITE}") from None
        hosts, ports = given.get("host", ""), given.get("port", "")
        database = given.get("dbname", "")
        if "@" in hosts + database or ports.strip("0123456789,"):
            raise InvalidInput(f"{flag} has an odd host, port or database; {_HOW_TO_WRITE}")
        user = quote(given["user"]) + "@" if "user" in given else ""
        query = {key: value for key, value in given.items() if key in _WHERE}
        place = ""
        if hosts and not set(hosts + ports) & set("/,:"):
            place = ":".join(filter(None, (query.pop("host"), query.pop("port", ""))))
        name = f"postgresql://{user}{place}/{quote(database)}?{urlencode(query, safe='/,:')}"
        defaults = {k: v for k, v in _DEFAULTS.items() if _VARIABLES.get(k, "") not in os.environ}
        return cls(name.removesuffix("?"), defaults | given)
