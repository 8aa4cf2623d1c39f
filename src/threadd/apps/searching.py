"""What `threadd search` and the viewer add to Search, so that both give the same answer."""

from threadd import v1

HITS_PER_PAGE = 20
_PASSAGES = 5


def nearest(search: v1.SearchRequest) -> v1.RecallRequest:
    """The Recall whose passages are shown when no thread matches the search."""
    return v1.RecallRequest(
        question=search.query,
        filter=search.filter,
        role=search.role,
        thread_id=search.thread_id,
        limit=min(search.limit or _PASSAGES, _PASSAGES),
    )
