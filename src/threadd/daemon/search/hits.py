"""Builds a search's hits, by loading the current threads and turns that the index matched."""

from collections.abc import Sequence
from functools import partial

from threadd import v1
from threadd.common.errors import Error
from threadd.common.search.highlight import Highlighter
from threadd.common.search.query import Query
from threadd.daemon.core import codec, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.search.ranking import RankedThread
from threadd.daemon.search.sources import Source, first_page
from threadd.daemon.search.text import content
from threadd.daemon.search.text.index import Index
from threadd.daemon.storage.engine import Reader
from threadd.daemon.workers.process import Worker


async def make(
    store: Store, worker: Worker[Index], found: list[RankedThread], query: Query, turn_count: int
) -> tuple[list[tuple[RankedThread, v1.Hit]], int]:
    """Hits for the first items of `found`, without rank or score, and how many items were used."""
    load = partial(_source, turn_count=turn_count)
    sources, taken = await store.read(first_page, load, found)
    hits = await worker.call(_highlighted, sources, query)
    return [(source.ranked, hit) for source, hit in zip(sources, hits, strict=True)], taken


def _source(txn: Reader, one: RankedThread, turn_count: int) -> Source[RankedThread] | None:
    if (row := threads.if_sound(txn, one.uid)) is None:
        return None
    held = [m for m in one.matches if not m.seq or history.holds(txn, row, m.owner, m.seq)]
    shown = [match for match in held if match.seq][:turn_count]
    turns = [(match.seq, history.load_turn(txn, match.owner, match.seq)) for match in shown]
    return Source(one, threads.describe(row, txn.now), turns) if held else None


def _highlighted(_: Index, sources: Sequence[Source[RankedThread]], query: Query) -> list[v1.Hit]:
    highlighter = Highlighter(query)
    hits = []
    for source in sources:
        thread = source.thread
        hit = v1.Hit(
            thread=thread,
            title=highlighter.whole(thread.title),
            summary=highlighter.whole(thread.summary),
        )
        for seq, row in source.turns:
            try:
                turn = codec.decode_turn(seq, row)
            except Error:  # It was damaged after it was indexed. Read and `verify` report that.
                continue
            text, _weight = content.searchable(turn)
            hit.turns.add(seq=seq, role=turn.role, snippet=highlighter.snippet(text))
        hits.append(hit)
    return hits
