"""Long-lived snapshots, which other processes read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from threadd.common.limits import MIB
from threadd.daemon.storage import fibers
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.postgres import read_groups
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.cache import FetchCache
from threadd.daemon.storage.postgres.connections import connect, map_errors
from threadd.daemon.storage.postgres.reader import PostgresReader


class _BlockingCache(FetchCache):
    """Fetches without the event loop. It may read the whole store, so it is emptied as it fills."""

    _KEPT_BYTES, _KEPT_FETCHES = 64 * MIB, 256

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__(Clock())
        self._connection = connection
        self._fetches = self._forgotten_bytes = 0

    def pace(self) -> None:
        """No other call shares this process."""

    def wait(self) -> None:
        if fibers.in_fiber():
            return super().wait()
        self._fetches += 1
        kept = self.fetched_bytes - self._forgotten_bytes
        if kept > self._KEPT_BYTES or self._fetches > self._KEPT_FETCHES:
            self._fetches, self._forgotten_bytes = 0, self.fetched_bytes
            self.forget()
        for statement, values, take in self.fetches():
            take(self._connection.execute(statement, values, prepare=True, binary=True).fetchall())


@contextmanager
def read_snapshot(address: Address) -> Iterator[Reader]:
    with map_errors(), connect(address) as connection:
        connection.execute(
            f"begin isolation level {read_groups.SNAPSHOT};"
            " set local idle_in_transaction_session_timeout = 0; set local statement_timeout = 0"
        )
        connection.execute("select from threadd.store")  # The first query fixes the snapshot.
        yield PostgresReader(_BlockingCache(connection))
