"""The JSON store's files: one for each thread, kept in step with the database."""

from threadd.mirror.syncing import Mirror

__all__ = ["Mirror"]
