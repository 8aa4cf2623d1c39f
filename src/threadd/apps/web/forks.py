"""A thread's forks: the tree, and two branches side by side."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

import threadd.aio
from threadd.apps.web import conversation, parts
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
    # The row of its source, which is negative if that is on an earlier page.
    source: int | None
    opening: str = ""


async def tree(visit: Visit) -> Response:
    thread = await visit.thread()
    family = [relative async for relative in thread.tree()]
    own_row = next(row for row, kin in enumerate(family) if kin.thread and kin.id == thread.id)
    skip = visit.number("skip") if visit.text("skip") else own_row - own_row % BRANCHES_PER_PAGE
    rows = {relative.uid: row - skip for row, relative in enumerate(family)}
    branches = [_branch(relative, rows) for relative in family[skip:][:BRANCHES_PER_PAGE]]
    for branch in branches:
        # A deleted thread's length is unknown, so draw it as far as its last fork.
        if branch.source is not None and branch.source >= 0:
            source = branches[branch.source]
            source.end = source.end if source.relative.thread else max(source.end, branch.start)
    await asyncio.gather(*(_describe(visit.db, branch) for branch in branches))
    # Points are spaced evenly, or one long branch would squeeze all the forks into a corner.
    points = sorted({0, *(seq for branch in branches for seq in (branch.start, branch.end))})
    return await visit.page(
        "tree",
        thread=await thread.info(),
        branches=branches,
        across={seq: round(100 * n / max(len(points) - 1, 1), 3) for n, seq in enumerate(points)},
        total=len(family),
        skip=skip,
        step=BRANCHES_PER_PAGE,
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
            (await side.info(), await conversation.read(side, first=shared + 1))
            for side in (left, right)
        ],
    )


def _branch(relative: threadd.Relative, rows: dict[str, int]) -> Branch:
    source = rows.get(relative.lineage.source_uid) if relative.lineage else None
    start = relative.lineage.at if relative.lineage else 0
    end = relative.thread.turn_count if relative.thread else start
    return Branch(relative, start, end, source)


async def _describe(db: threadd.aio.Client, branch: Branch) -> None:
    """Forks share a title, so label each with the first text of its own turns."""
    if branch.relative.thread and branch.relative.lineage:
        thread = await db.thread(branch.relative.id, check=False)
        own = await thread.turns(start=branch.start + 1, end=branch.start + NEARBY, view="parts")
        branch.opening = next(filter(None, map(parts.gist, await own.all())), "")
