"""A read-only viewer for the browser. Pages are made here; the scripts only keep them fresh."""

from threadd.apps.web.server import serve

__all__ = ["serve"]
