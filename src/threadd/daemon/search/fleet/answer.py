"""One call's answer, which a second searcher finishes if the first fails halfway."""

import math
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeVar

from threadd import v1
from threadd.daemon.core import paging

Page = TypeVar("Page", v1.SearchResponse, v1.RecallResponse)
_Item = v1.Hit | v1.Passage


class Answer:
    """Two indexes may rank close hits differently, so the second cannot just skip to an offset.

    It is asked the whole question, and its ranks past those that were sent are filled with its best
    items that were not. So nothing is repeated or left out, and `limit` and `max_tokens` hold.
    """

    def __init__(self, max_tokens: int = 0) -> None:
        self._sent: set[tuple[str, int]] = set()
        self._score, self._tokens = math.inf, max_tokens or math.inf
        self._has_begun = False

    async def rest_from(self, pages: AsyncGenerator[Page]) -> AsyncGenerator[Page]:
        is_first, ranks_sent = not self._has_begun, len(self._sent)
        unsent: deque[_Item] = deque()
        async with aclosing(pages):
            async for page in pages:
                items = page.hits if isinstance(page, v1.SearchResponse) else page.passages
                if is_first:
                    self._has_begun = True
                    for item in items:
                        self._note(item)
                    yield page
                    continue
                filled = []
                for item in items:
                    if _key(item) not in self._sent:
                        unsent.append(item)
                    if (ranks_sent := ranks_sent - 1) < 0 and unsent:
                        best = unsent.popleft()
                        best.rank, best.score = item.rank, min(best.score, self._score)
                        self._note(best)
                        if self._tokens >= 0:
                            filled.append(best)
                field = "hits" if isinstance(page, v1.SearchResponse) else "passages"
                for some in paging.split(filled, lambda item: item.ByteSize()):
                    yield type(page)(**{field: some})  # type: ignore[arg-type]

    def _note(self, item: _Item) -> None:
        self._sent.add(_key(item))
        self._score = item.score
        if isinstance(item, v1.Passage):
            self._tokens -= item.estimated_tokens


def _key(item: _Item) -> tuple[str, int]:
    return item.thread.id, item.seq if isinstance(item, v1.Passage) else 0
