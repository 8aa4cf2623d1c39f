"""Projects the messages of the newest root checkpoint onto the thread's turns.

Each turn has a mark: its place in the list, and a hash of all messages up to there. The last turn's
mark is therefore enough to tell whether the list has only grown.
"""

import hashlib
from collections.abc import Iterator, Sequence

from threadd import Change, v1
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph._cache import Latest
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Row
from threadd.integrations.langgraph._thread import Thread
from threadd.integrations.langgraph._turns import MESSAGE_ID, turn_of

_MARK = "langgraph.mark"


async def read_latest(thread: Thread) -> Latest:
    record = (await thread.get(layout.LATEST)).get(layout.LATEST, v1.Record())
    head, turns = await _turns(thread, last=1)
    mark = turns[0].metadata.get(_MARK) if turns else ""
    return Latest(record.value.decode(), record.version, head, mark)


async def digests_in(thread: Thread, edit: Edit, row: Row) -> list[bytes]:
    """The messages of a checkpoint that does not hold them as a list."""
    channel = thread.channel or ""
    if channel in row.values or channel not in thread.checkpoint(row)["channel_versions"]:
        return []
    return edit.encoder.digests(await deltas.messages(thread, edit, row, channel))


async def commit(thread: Thread, edit: Edit, latest: Latest, id: str, digests: list[bytes]) -> None:
    """Commit the edit, making checkpoint `id` the newest and its messages the turns."""
    edit.changes.append(Change.put(layout.LATEST, id.encode()))
    edit.expected[layout.LATEST] = latest.version
    mark = latest.mark
    if thread.channel is not None:
        edit.append, mark = await _append(thread, edit, latest, digests)
    written, *appended = await thread.commit(edit)
    thread.known.latest = Latest(id, written.version, (*appended, latest)[0].head, mark)


async def _append(
    thread: Thread, edit: Edit, latest: Latest, digests: list[bytes]
) -> tuple[v1.AppendRequest | None, str | None]:
    """The request that brings the turns up to date, and the last turn's mark afterwards."""
    request = v1.AppendRequest(thread_id=thread.id, expected_head=latest.head)
    shown = int(latest.mark.partition(":")[0]) if latest.mark else 0
    charged: set[str] = set()
    if latest.mark is None or (shown and latest.mark != next(_marks(digests, shown - 1), None)):
        request.expected_head, turns = await _turns(thread)
        own = [turn for turn in turns if _MARK in turn.metadata]
        shown = 0
        for turn, mark in zip(own, _marks(digests, 0), strict=False):
            if turn.metadata[_MARK] != mark:
                break
            shown += 1
        if dropped := own[shown:]:
            request.keep = dropped[0].seq - 1
            charged = {turn.metadata.get(MESSAGE_ID, "") for turn in dropped} - {""}
    messages = await thread.decode(digests[shown:], edit)
    for message, mark in zip(messages, _marks(digests, shown), strict=True):
        turn = turn_of(message)
        turn.metadata[_MARK] = mark
        if turn.metadata.get(MESSAGE_ID) in charged:  # the dropped turn's usage still counts
            turn.ClearField("usage")
        request.turns.append(turn)
    if request.turns:
        return request, request.turns[-1].metadata[_MARK]
    return (request, None) if request.HasField("keep") else (None, latest.mark)


def _marks(digests: Sequence[bytes], start: int) -> Iterator[str]:
    running = hashlib.blake2b(b"".join(digests[:start]), digest_size=8)
    for count, digest in enumerate(digests[start:], start + 1):
        running.update(digest)
        yield f"{count}:{running.hexdigest()}"


async def _turns(thread: Thread, last: int | None = None) -> tuple[str, list[v1.Turn]]:
    # The saver's turns have no native bytes, so this view returns their marks without content.
    request = v1.ReadRequest(thread_id=thread.id, last=last, view="VIEW_NATIVE")
    pages = await thread.link.pages(request)
    return pages[0].head, [turn for page in pages for turn in page.turns]
