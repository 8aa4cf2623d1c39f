"""A read-only web viewer. The server renders the pages, and scripts only update them."""

from threadd.apps.web.server import serve

__all__ = ["serve"]
