"""The JSON store's files: one for each thread, kept in step with the database."""

from threadd.daemon.mirror.sync import Mirror

__all__ = ["Mirror"]
