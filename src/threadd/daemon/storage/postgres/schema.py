"""Creating the tables on first start, and checking and upgrading them on later ones."""

import hashlib
import logging
import os
from importlib import resources
from typing import Any

import psycopg

from threadd.common.errors import Error
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.connections import (
    STATEMENT_SETTINGS,
    connect,
    is_pooled,
    map_errors,
)

log = logging.getLogger(__name__)

_OLDEST_SERVER = 15
# This lock is named by two numbers, so it cannot collide with those of locks.py, which have one.
_SETUP_LOCK = "select pg_advisory_xact_lock(1953002084, 1)"
# The functions that daemons call. The others are only called by these, or are trivial.
_ENTRY_POINTS = """
    select oid::regprocedure::text from pg_proc where pronamespace = 'threadd'::regnamespace
    and proname not in ('channel', 'presence', 'notify', 'commit_durably')
"""


def prepare(address: Address) -> tuple[bytes, int]:
    """Create or check the schema, and return the store's id and the log's head."""
    with map_errors(), connect(address) as connection, connection.transaction():
        _check_server(connection)
        connection.execute(_SETUP_LOCK)
        if not _value(connection, "select count(*) from pg_namespace where nspname = 'threadd'"):
            connection.execute("create schema threadd")
        if not _value(
            connection,
            "select count(*) from pg_tables where (schemaname, tablename) = ('threadd', 'store')",
        ):
            connection.execute(_script("schema.sql"))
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
        connection.execute(_script("additions.sql"))
        _install_functions(connection)
        return store_id, _value(connection, "select head from threadd.log_ends")


def _check_server(connection: psycopg.Connection[Any]) -> None:
    if (major := connection.info.server_version // 10_000) < _OLDEST_SERVER:
        raise Error(f"the server is PostgreSQL {major}; threadd needs {_OLDEST_SERVER} or later")
    if _value(connection, "show fsync") == "off":
        log.warning("PostgreSQL runs with fsync off, so a power loss may lose writes")
    isolation = _value(connection, "show default_transaction_isolation")
    if is_pooled(connection) and isolation != "read committed":
        raise Error(
            f"transactions are {isolation} by default, which threadd cannot change through a"
            " pooler; run `alter role current_user set default_transaction_isolation ="
            " 'read committed'`, and have the pooler reconnect"
        )


def _install_functions(connection: psycopg.Connection[Any]) -> None:
    """The comment on the table `store` is a digest of what was installed last."""
    script = _script("functions.sql")
    settings = " ".join(f"set {setting}" for setting in STATEMENT_SETTINGS)
    digest = hashlib.sha256(script + settings.encode()).hexdigest()
    if _value(connection, "select obj_description('threadd.store'::regclass)") != digest:
        connection.execute(script)
        for (function,) in connection.execute(_ENTRY_POINTS).fetchall():
            connection.execute(f"alter function {function} {settings}")
        connection.execute(f"comment on table threadd.store is '{digest}'")


def _script(name: str) -> bytes:
    return resources.files(__package__).joinpath(name).read_bytes()


def _value(connection: psycopg.Connection[Any], statement: str) -> Any:
    return connection.execute(statement).fetchall()[0][0]
