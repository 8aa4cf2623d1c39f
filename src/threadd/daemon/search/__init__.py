"""Search and Recall, over indexes that follow the change log and can always be rebuilt."""

from threadd.daemon.search.service import Role, SearchIndex, opened
from threadd.daemon.search.vector.model import Model

__all__ = ["Model", "Role", "SearchIndex", "opened"]
