"""Brings threadd's own archive back, through Load."""

from threadd.apps.importer.archive.restore import Restorer

__all__ = ["Restorer"]
