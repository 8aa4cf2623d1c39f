"""A thread's forks: the tree, and two branches side by side."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

import threadd.aio
from threadd.apps.web import conversation, parts
from threadd.apps.web.paging import Paging
from threadd.apps.web.visit import Visit

BRANCHES_PER_PAGE = 100
# How far to look from a fork's point for a turn that says something.
NEARBY = 20


@dataclass
class Branch:
    """A row of the drawing. Its own turns are those after `start`, up to `end`."""

    relative: threadd.Relative
    start: int
    end: int
    opening: str = ""
    # The row of its source, which is negative if that is on an earlier page.
    source: int | None = None


async def tree(visit: Visit) -> Response:
    thread = await visit.thread()
    family = [relative async for relative in thread.tree()]
    own_row = next(row for row, kin in enumerate(family) if kin.thread and kin.id == thread.id)
    skip = visit.number("skip") if visit.text("skip") else own_row - own_row % BRANCHES_PER_PAGE
    paging = Paging.of(len(family), skip, BRANCHES_PER_PAGE)
    branches = await _branches(visit.db, family, paging)
    # Points are spaced evenly, or one long branch would squeeze all the forks into a corner.
    points = sorted({0, *(seq for branch in branches for seq in (branch.start, branch.end))})
    return await visit.page(
        "tree",
        thread=await thread.info(),
        branches=branches,
        across={seq: round(100 * n / max(len(points) - 1, 1), 3) for n, seq in enumerate(points)},
        paging=paging,
        picks=_picks(visit, family, family[own_row]),
    )


async def compare(visit: Visit) -> Response:
    left, right = await visit.thread("left"), await visit.thread("right")
    shared = (await left.diff(right)).shared
    before = left.turns(end=shared, last=NEARBY)
    return await visit.page(
        "compare",
        thread=await left.info(),
        shared=shared,
        last_shared=[turn async for turn in before if not parts.is_bookkeeping(turn)][-1:],
        sides=[
            (await side.info(), await conversation.read(visit, side, first=shared + 1))
            for side in (left, right)
        ],
    )


async def _branches(
    db: threadd.aio.Client, family: list[threadd.Relative], paging: Paging
) -> list[Branch]:
    rows = {relative.uid: row for row, relative in enumerate(family)}

    async def placed(relative: threadd.Relative) -> Branch:
        row = rows.get(relative.lineage.source_uid) if relative.lineage else None
        branch = await _branch(db, relative, None if row is None else family[row])
        branch.source = None if row is None else row - paging.skip
        return branch

    branches = await asyncio.gather(*map(placed, paging.cut(family)))
    for branch in branches:
        # A deleted thread's length is unknown, so draw it as far as its last fork.
        if branch.source is not None and branch.source >= 0:
            source = branches[branch.source]
            source.end = source.end if source.relative.thread else max(source.end, branch.start)
    return branches


async def _branch(
    db: threadd.aio.Client, relative: threadd.Relative, source: threadd.Relative | None
) -> Branch:
    start = relative.lineage.at if relative.lineage else 0
    if not relative.thread:
        return Branch(relative, start, start)
    end = relative.thread.turn_count
    if not relative.lineage:
        return Branch(relative, start, end)
    fork = await db.thread(relative.id, check=False)
    # If either thread was truncated since the fork was made, they part before its point.
    start = (await fork.diff(source.id)).shared if source and source.thread else min(start, end)
    # Forks share a title, so label each with the first text of its own turns.
    own = await fork.turns(start=start + 1, end=start + NEARBY, view="parts")
    return Branch(relative, start, end, next(filter(None, map(parts.gist, await own.all())), ""))


def _picks(
    visit: Visit, family: list[threadd.Relative], own: threadd.Relative
) -> dict[str, threadd.ThreadInfo]:
    """The two threads to compare: those in the address, or else this one and its source."""
    living = {kin.id: kin.thread for kin in family if kin.thread}
    source_uid = own.lineage.source_uid if own.lineage else None
    others = sorted(living, key=lambda id: (living[id].uid != source_uid, id == own.id))
    return {
        side: living.get(visit.text(side), living[default])
        for side, default in (("left", own.id), ("right", others[0]))
    }
