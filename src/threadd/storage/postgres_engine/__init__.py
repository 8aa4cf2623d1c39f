"""The engine for a fleet: any number of daemons on one PostgreSQL database."""

from threadd.storage.postgres_engine.engine import PostgresEngine

__all__ = ["PostgresEngine"]
