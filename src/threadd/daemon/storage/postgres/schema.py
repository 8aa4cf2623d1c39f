"""Creating the tables on first start, and checking them on later ones."""

import logging
import os
from importlib import resources
from typing import Any

from threadd.common.errors import Error
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.connections import connect, map_errors

log = logging.getLogger(__name__)

_OLDEST_SERVER = 15
# This lock is named by two numbers, so it cannot collide with those of locks.py, which have one.
_SETUP_LOCK = "select pg_advisory_xact_lock(1953002084, 1)"


def prepare(address: Address) -> tuple[bytes, int]:
    """Create or check the schema, and return the store's id and the log's head."""
    with map_errors(), connect(address) as connection, connection.transaction():

        def value(statement: str) -> Any:
            return connection.execute(statement).fetchall()[0][0]

        if (major := connection.info.server_version // 10_000) < _OLDEST_SERVER:
            raise Error(
                f"the server is PostgreSQL {major}; threadd needs {_OLDEST_SERVER} or later"
            )
        if value("show fsync") == "off":
            log.warning("PostgreSQL runs with fsync off, so a power loss may lose writes")
        connection.execute(_SETUP_LOCK)
        if not value("select count(*) from pg_namespace where nspname = 'threadd'"):
            connection.execute("create schema threadd")
        if not value(
            "select count(*) from pg_tables where (schemaname, tablename) = ('threadd', 'store')"
        ):
            connection.execute(resources.files(__package__).joinpath("schema.sql").read_bytes())
            connection.execute(
                "insert into threadd.store values ($1, $2)", [FORMAT_VERSION, os.urandom(8)]
            )
        [(version, store_id)] = connection.execute("select format, id from threadd.store")
        if version > FORMAT_VERSION:
            raise Error(
                f"the store in {address.name} has format {version}, and this threadd reads up to"
                f" {FORMAT_VERSION}; upgrade threadd. The store was not changed"
            )
        if version < FORMAT_VERSION:
            connection.execute("update threadd.store set format = $1", [FORMAT_VERSION])
        return store_id, value("select head from threadd.log_ends")
