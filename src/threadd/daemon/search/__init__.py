"""Full-text search: an index that follows the change log, and can be rebuilt from the threads."""

from threadd.daemon.search.service import SearchIndex

__all__ = ["SearchIndex"]
