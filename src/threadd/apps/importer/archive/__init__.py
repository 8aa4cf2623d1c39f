"""Imports threadd's own archive format, using the Load call."""

from threadd.apps.importer.archive.restore import Restorer

__all__ = ["Restorer"]
