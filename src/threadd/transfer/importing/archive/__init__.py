"""Brings threadd's own archive back, through Load."""

from threadd.transfer.importing.archive.restoring import Restorer

__all__ = ["Restorer"]
