"""The conversation page, which loads a window of turns at a time so that any length is fast."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from starlette.responses import JSONResponse, Response

import threadd.aio
from threadd import v1
from threadd.apps.resumer import tools
from threadd.apps.web.display import Display
from threadd.apps.web.visit import Visit
from threadd.common.errors import NotFound, Reason

WINDOW = 100
ARTIFACTS_SHOWN = 100
# Only a later turn says that one is replaced. This many are read after a window, to find out.
REPLACEMENT_REACH = 5000
# The most turns that Search gives for one thread.
MOST_MATCHES = 1000


@dataclass
class Window:
    """The turns from `first` to `last`, with the thread's length and cursor at that moment."""

    display: Display
    turns: list[threadd.Turn]
    first: int
    last: int
    count: int
    cursor: str
    # For each replaced turn, the first turn that replaces it.
    replacements: dict[int, int]
    size: int = WINDOW


async def read(
    visit: Visit, thread: threadd.aio.Thread, *, first: int = 0, last: int = 0
) -> Window:
    """The window that starts at `first`; else the one that ends at `last`, or at the end."""
    if first:
        reading = await thread.turns(start=first, end=first + WINDOW - 1)
    else:
        reading = await thread.turns(end=last or None, last=WINDOW)
    found, count = await reading.all(), reading.turn_count
    first, last = (found[0].seq, found[-1].seq) if found else (count + 1, count)
    replacements = await _replacements(thread, found, count) if found else {}
    display = Display.of(visit, thread.id, (await info(visit, thread)).uid)
    return Window(display, found, first, last, count, reading.cursor, replacements)


async def info(visit: Visit, thread: threadd.aio.Thread) -> threadd.ThreadInfo:
    """The thread's fields. Call it after a read, to be sure whose turns those were.

    An open page gives the `uid` of its thread, whose id may have passed to another since.
    """
    found = await thread.info()
    if visit.text("uid") not in ("", found.uid):
        raise NotFound(
            "This thread has been deleted. Reload to see the one that now has its id.",
            Reason.THREAD_NOT_FOUND,
        )
    return found


async def page(visit: Visit) -> Response:
    thread = await visit.thread()
    place = visit.number("at") or visit.number("from")
    window = await read(visit, thread, last=place and max(place + WINDOW // 2, WINDOW))
    values = await facts(visit, thread)
    return await visit.page("thread", window=window, display=window.display, **values)


async def turns(visit: Visit) -> Response:
    thread = await visit.thread()
    window = await read(visit, thread, first=visit.number("first"), last=visit.number("last"))
    return await visit.page("window", window=window)


async def matches(visit: Visit) -> Response:
    """The turns that Search finds for `q`, in the thread's order."""
    thread = await visit.thread()
    hits = visit.db.search(visit.text("q"), thread_id=thread.id, turns_per_hit=MOST_MATCHES)
    seqs = sorted([turn.seq async for hit in hits for turn in hit.turns])
    await info(visit, thread)
    return JSONResponse({"seqs": seqs, "capped": len(seqs) == MOST_MATCHES})


async def whole_turn(visit: Visit) -> Response:
    thread = await visit.thread()
    turn = await turn_at(thread, visit.number("seq"))
    found = await thread.info()
    display = replace(Display.of(visit, found.id, found.uid), room=None, unfolded=True)
    return await visit.page("turn", thread=found, turn=turn, display=display)


async def turn_at(thread: threadd.aio.Thread, seq: int) -> threadd.Turn:
    async for turn in thread.turns(start=seq, end=seq):
        return turn
    raise NotFound(f"the thread has no turn {seq}", Reason.TURN_NOT_FOUND)


async def facts(visit: Visit, thread: threadd.aio.Thread) -> dict[str, Any]:
    """The values for what surrounds the turns: the thread's fields, state, artifacts and inbox."""
    # Keep the state as JSON text, so that numbers are shown as they were written.
    state = await visit.db.call(v1.GetStateRequest(scope=v1.Scope(thread_id=thread.id)))
    artifacts = [artifact async for artifact in await thread.artifacts()]
    inbox = await thread.inbox()
    found = await info(visit, thread)
    return {
        "thread": found,
        "state": dict(state.values),
        "artifacts": artifacts[-ARTIFACTS_SHOWN:],
        "artifact_count": len(artifacts),
        "inbox": inbox[:WINDOW],
        "inbox_count": len(inbox),
        "resume": _resume_command(visit.db, found),
    }


async def _replacements(
    thread: threadd.aio.Thread, found: list[threadd.Turn], count: int
) -> dict[int, int]:
    first, last = found[0].seq, found[-1].seq
    replacements: dict[int, int] = {}

    def note(turn: threadd.Turn) -> None:
        if replaced := turn.replaces:
            for seq in range(max(replaced.first, first), min(replaced.last, last) + 1):
                replacements.setdefault(seq, turn.seq)

    for turn in found:
        note(turn)
    if last < count:
        later = thread.turns(start=last + 1, end=last + REPLACEMENT_REACH, view="parts")
        async with later as reading:
            async for turn in reading:
                note(turn)
                if len(replacements) == len(found):
                    break
    return replacements


def _resume_command(db: threadd.aio.Client, thread: threadd.ThreadInfo) -> str:
    # A fingerprint is safe in any shell, which an id need not be.
    words = ["threadd", "resume", thread.fingerprint]
    tool = tools.of(thread.proto)
    if not (tool and tool.command):
        words += ["--in", next(iter(tools.TARGETS))]
    if db.namespace != "default":
        words.append(f"--namespace={db.namespace}")
    if address := db.options["address"]:
        words.append(f"--address={address}")
    return shlex.join(words)
