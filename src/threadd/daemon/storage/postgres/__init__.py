"""The engine for a fleet: any number of daemons on one PostgreSQL database."""

from threadd.daemon.storage.postgres.engine import PostgresEngine

__all__ = ["PostgresEngine"]
