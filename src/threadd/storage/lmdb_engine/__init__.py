"""The engine for one machine: LMDB, with artifacts as files beside it."""

from threadd.storage.lmdb_engine.engine import LmdbEngine

__all__ = ["LmdbEngine"]
