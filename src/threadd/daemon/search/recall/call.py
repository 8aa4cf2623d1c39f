"""One Recall request: it chooses threads, scores their turns, and streams the passages."""

import sys
from collections.abc import AsyncGenerator
from functools import partial

from threadd import v1
from threadd.common.search import query
from threadd.daemon.core import paging
from threadd.daemon.core.store import Store
from threadd.daemon.search.recall import passages, question, scoring
from threadd.daemon.search.recall.candidates import Candidates
from threadd.daemon.search.recall.evidence import Population
from threadd.daemon.search.recall.scoring import Centre, Near, Shape
from threadd.daemon.search.sources import first_page
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.translation import Tier, TierQuery
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.search.vector.semantic import Among, Semantic
from threadd.daemon.workers.process import Worker

_DEFAULT_PASSAGES = 10
_PASSAGES_FOR_A_BUDGET = 100
_MOST_PASSAGES = 1000
_MOST_NEIGHBOURS = 10


class Recall:
    """If the worker fails, the call resumes with a new one and repeats no passage."""

    def __init__(
        self, store: Store, namespace: str, request: v1.RecallRequest, semantic: Semantic | None
    ) -> None:
        self._store, self._request, self._semantic = store, request, semantic
        self.query = question.parse(request.question)
        self._asked = TierQuery(namespace, query.checked_role(request.role), self.query, Tier.ANY)
        self._filter = ThreadFilter(store, namespace, request.filter, list_unfiltered=True)
        usual = _PASSAGES_FOR_A_BUDGET if request.max_tokens else _DEFAULT_PASSAGES
        self._limit = min(request.limit or usual, _MOST_PASSAGES)
        neighbours = request.neighbours if request.HasField("neighbours") else 1
        per_thread = min(request.passages_per_thread or 1, self._limit)
        self._shape = Shape(per_thread, min(neighbours, _MOST_NEIGHBOURS))
        self._tokens = request.max_tokens or sys.maxsize
        # The centres that are still to be sent, or None before they are ranked.
        self._centres: list[Centre] | None = None
        self._notice = ""
        self._sent = 0

    async def pages(self, worker: Worker[Index]) -> AsyncGenerator[v1.RecallResponse]:
        if self._centres is None:
            self._centres = await self._ranked(worker)
        load = partial(passages.load, neighbours=self._shape.neighbours)
        while self._centres:
            sources, taken = await paging.read(self._store.engine, first_page, load, self._centres)
            made = await worker.call(passages.make, sources, self.query, self._tokens, self._shape)
            # Once a passage does not fit the budget, few of the later ones would.
            del self._centres[: taken if len(made) == len(sources) else None]
            for passage in made:
                self._sent += 1
                self._tokens -= passage.estimated_tokens
                passage.rank = self._sent
            for page in paging.split(made, v1.Passage.ByteSize):
                yield v1.RecallResponse(passages=page, notice=self._notice)
                self._notice = ""
        if not self._sent:
            yield v1.RecallResponse(notice=self._notice)

    async def _ranked(self, worker: Worker[Index]) -> list[Centre]:
        request, asked = self._request, self._asked
        choose = Candidates(self._store, worker, asked, self._filter, request.exclude_thread_id)
        found = await (choose.one(request.thread_id) if request.thread_id else choose.all_if_few())
        if not self.query.clauses:
            return []
        size = None if found is None else sum(candidate.message_count for candidate in found)
        if found is None:
            near = await self._near(Among(families=self._filter.families))
            found = await choose.likeliest(self._limit, near)
        if size is not None or asked.is_confined:  # A family may have other users' threads.
            near = await self._near(Among(scopes=[candidate.scope for candidate in found]))
        if not found:
            return []
        among = Population(self._filter.families, size)
        return await worker.call(scoring.rank, asked, found, among, near, self._shape, self._limit)

    async def _near(self, among: Among) -> list[Near]:
        if self._semantic is None:
            return []
        text, asked = query.trimmed(self._request.question), self._asked
        near, self._notice = await self._semantic.nearest(text, asked.namespace, asked.role, among)
        return near
