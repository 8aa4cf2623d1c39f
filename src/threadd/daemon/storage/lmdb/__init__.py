"""The engine for one machine: LMDB, with artifacts as files beside it."""

from threadd.daemon.storage.lmdb.engine import LmdbEngine

__all__ = ["LmdbEngine"]
