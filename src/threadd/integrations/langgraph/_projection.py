"""Keeps the turns in step with the messages of the newest root checkpoint.

Turns are only added. What the graph removes or edits is hidden by `replaces`, so that Context
gives the graph's list, and Read all that was ever in it.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Sequence

from langgraph.checkpoint.serde.types import _DeltaSnapshot

from threadd import Change, v1
from threadd.integrations._replaces import Message, rewrite, visible
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _marks as marks
from threadd.integrations.langgraph import _read as reading
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph._cache import Latest
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Row
from threadd.integrations.langgraph._messages import key_of, keys_in
from threadd.integrations.langgraph._thread import Thread
from threadd.integrations.langgraph._turns import MESSAGE_ID, turn_of


async def read_latest(thread: Thread) -> Latest:
    record = (await thread.get(layout.LATEST)).get(layout.LATEST, v1.Record())
    # The saver's turns have no native bytes, so this view returns their marks without content.
    head, turns = await thread.turns(last=1, view="VIEW_NATIVE")
    mark = marks.of_turn(turns[0]) if turns else ""
    return Latest(record.value.decode(), record.version, head, mark)


async def digests_in(thread: Thread, edit: Edit, row: Row) -> list[bytes]:
    """The messages of a checkpoint, whichever kind of channel holds them."""
    channel = thread.channel or ""
    node = row.values.get(channel)
    if ref := transcripts.pointer(node):
        return (await transcripts.load(thread, "", ref.transcript_id)).values[: ref.head]
    if node is not None:
        (value,) = await thread.decode([node], edit)
        value = value.value if isinstance(value, _DeltaSnapshot) else value
        return edit.encoder.digests(value) if type(value) is list else []
    if channel not in thread.checkpoint(row)["channel_versions"]:
        return []
    return edit.encoder.digests(await deltas.messages(thread, edit, row, channel))


async def store(thread: Thread, edit: Edit, row: Row, digests: list[bytes] | None) -> None:
    """Commit the edit with a checkpoint, whose messages are `digests` if the caller has them."""
    edit.put(row.key, row)
    latest = None if row.namespace else thread.known.latest or await read_latest(thread)
    if latest is None or row.id < latest.id:
        await thread.commit(edit)
    else:
        digests = await digests_in(thread, edit, row) if digests is None else digests
        await commit(thread, edit, latest, row.id, digests)


async def commit(
    thread: Thread,
    edit: Edit,
    latest: Latest,
    id: str,
    digests: list[bytes],
    *,
    roll_back: bool = False,
) -> None:
    """Commit the edit, making checkpoint `id` the newest and its messages the visible turns.

    `roll_back` deletes the turns that were added since they last showed those messages.
    """
    edit.changes.append(Change.put(layout.LATEST, id.encode()))
    edit.expected[layout.LATEST] = latest.version
    head, mark = latest.head, latest.mark
    if thread.channel is not None:
        request = v1.AppendRequest(thread_id=thread.id, lease_token=thread.lease_token)
        if (shown := marks.prefix_length(mark, digests)) is not None:
            request.turns.extend(map(turn_of, await thread.decode(digests[shown:], edit)))
            is_complete = marks.is_complete(mark)
        else:
            head, turns = await thread.turns(view="VIEW_PARTS")
            if roll_back and (keep := _length_when_shown(turns, digests)) < len(turns):
                request.keep, turns = keep, turns[:keep]
            added, is_complete = await _changes(thread, edit, latest, turns, digests)
            request.turns.extend(added)
        mark = marks.of_list(digests) + ("" if is_complete else marks.UNSEEN)
        if request.turns or request.HasField("keep"):
            edit.append = _finished(request, head, mark, thread)
    written, *appended = await thread.commit(edit)
    thread.known.latest = Latest(id, written.version, appended[0].head if appended else head, mark)


def _finished(request: v1.AppendRequest, head: str, mark: str, thread: Thread) -> v1.AppendRequest:
    request.expected_head = head
    for place, turn in enumerate(request.turns, 1):
        turn.metadata[marks.KEY] = mark if place == len(request.turns) else marks.PARTWAY
        if thread.time is not None:
            turn.created_at.CopyFrom(thread.time)
    if thread.time is not None:
        request.updated_at.CopyFrom(thread.time)
    return request


def _length_when_shown(turns: Sequence[v1.Turn], digests: list[bytes]) -> int:
    """Where the turns last showed the messages, if only the saver has written since."""
    for turn in reversed(turns):
        if marks.prefix_length(marks.of_turn(turn), digests) == len(digests):
            return turn.seq
        if not marks.is_own(turn):
            return len(turns)
    return len(turns) if digests else 0


async def _changes(
    thread: Thread, edit: Edit, latest: Latest, turns: list[v1.Turn], digests: list[bytes]
) -> tuple[list[v1.Turn], bool]:
    """The turns to append, and whether the graph has then seen all that is visible."""
    wanted = await _keyed(thread, edit, digests)
    if thread.channel in thread.known.deltas:
        wanted = _matched_by_content(wanted, turns)
    known = {key for key, _ in wanted}
    seen, unseen = known, set[int]()
    has_others = not all(map(marks.is_own, turns))
    if has_others and latest.id and (before := await reading.find(thread, "", latest.id)):
        # The graph has also seen the turns that it held until now, and has removed.
        held = await _keyed(thread, edit, await digests_in(thread, edit, before.row))
        seen = known | {key for key, _ in held}
    # Another program's summary takes effect when the graph takes it in. Without it, more may show.
    while more := _unseen(turns, known, seen) - unseen:
        unseen |= more
        for seq in more:
            turns[seq - 1].ClearField("replaces")

    keys: dict[int, Hashable] = {}
    further: set[Hashable] = set()
    for *_, turn in visible(turns, marks.is_own):
        found = [] if turn.seq in unseen else keys_in(turn, known)
        if found and known.issuperset(found):
            keys[turn.seq] = found[0]
            further.update(found[1:])
        elif found or marks.is_own(turn):
            keys[turn.seq] = turn.seq
    # A turn that gave several messages is matched by its first.
    wanted = [message for message in wanted if message[0] not in further]
    added = rewrite(turns, keys, wanted, marks.is_own)

    paid = {turn.metadata.get(MESSAGE_ID) for turn in turns if turn.HasField("usage")} - {None}
    for turn in added:
        if turn.metadata.get(MESSAGE_ID) in paid:
            turn.ClearField("usage")
    return added, not unseen


def _matched_by_content(wanted: list[Message], turns: Sequence[v1.Turn]) -> list[Message]:
    """A DeltaChannel gives a message that came without an id a new one at each replay."""
    shown = [key_of(turn) for *_, turn in visible(turns, marks.is_own) if marks.is_own(turn)]
    matched = set(shown).intersection(key for key, _ in wanted)
    spare: defaultdict[Hashable, deque[Hashable]] = defaultdict(deque)
    for key in shown:
        if key not in matched:
            spare[key[1:]].append(key)
    return [
        (
            equal.popleft() if key not in matched and (equal := spare[key_of(turn)[1:]]) else key,
            turn,
        )
        for key, turn in wanted
    ]


def _unseen(
    turns: Sequence[v1.Turn], wanted: set[Hashable], seen: Collection[Hashable]
) -> set[int]:
    """The seqs of other programs' turns that would change the graph's list if it took them in."""
    others = [turn for turn in turns if not marks.is_own(turn)]
    shown = {entry.turn.seq for entry in visible(turns, marks.is_own)} if others else set()
    unseen = set()
    for turn in others:
        if turn.role == "event" and turn.HasField("replaces"):
            hidden = range(turn.replaces.first, turn.replaces.last + 1)
            gone = (
                t for t in turns if t.seq not in shown and (t.replaces.first or t.seq) in hidden
            )
            if any(wanted.intersection(keys_in(each, wanted)) for each in gone):
                unseen.add(turn.seq)
        elif turn.seq in shown and any(key not in seen for key in keys_in(turn, seen)):
            unseen.add(turn.seq)
    return unseen


async def _keyed(thread: Thread, edit: Edit, digests: list[bytes]) -> list[Message]:
    return [(key_of(turn), turn) for turn in map(turn_of, await thread.decode(digests, edit))]
