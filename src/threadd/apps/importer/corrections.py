"""Corrects turns that were read otherwise before: by an older version, or from a shorter file.

A stored turn never changes, so the history is cut before the first wrong one and written again.
What was added here comes back with it: turns, annotations and state.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain

from threadd import v1
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.history import History
from threadd.apps.importer.job import SUMMED, append, batches
from threadd.common.errors import InvalidInput
from threadd.formats.files import Conversation, logs, values
from threadd.formats.messages import FRAMEWORKS, gemini
from threadd.formats.redaction.redactor import MARKER

Request = v1.UpdateRequest | v1.SetStateRequest | v1.WriteRecordsRequest


@dataclass
class Plan:
    """The history as it should be. A turn with a seq is a stored one, and not the source's."""

    turns: list[v1.Turn]
    # For each stored seq, the turn that takes its place, if that is not the turn itself.
    successors: dict[int, str] = field(default_factory=dict)


def corrected(history: History, conversation: Conversation, path: list[v1.Turn]) -> Plan | None:
    """The history with each turn as the path has it, and with those that were missed in between."""
    if not history.stored:
        return None
    source = {turn.id: turn for turn in path}
    if conversation.is_log and not _has_all_lines(history, conversation.format, source):
        return None
    # By id, the path's turns that belong just before a stored one.
    gaps: dict[str, list[v1.Turn]] = {}
    missed: list[v1.Turn] = []
    for turn in path if conversation.is_log else ():
        if turn.id not in history.turns:
            missed.append(turn)
        elif missed:
            gaps[turn.id], missed = missed, []
    plan = Plan([])
    for held in history.stored:
        plan.turns += [*gaps.get(held.id, ()), held]
    seqs, inherited = _Seqs(plan), _inherited(history.thread)
    for index, held in enumerate(plan.turns):
        if not held.seq or held.id not in source:
            continue
        turn = _redacted_like(held, source[held.id]) if held.redacted else source[held.id]
        # The first release took a framework's messages, which also have `parts`, for Gemini's.
        is_misread = turn.native.format in FRAMEWORKS and held.native.format == gemini.NAME
        # In a document, a record that has changed is not a reading that has.
        is_same_record = is_misread or turn.native == held.native
        if not (conversation.is_log or conversation.is_tree or is_same_record):
            continue
        # A source's total is on the turns that happened to be last when it was imported.
        usage = held.usage if conversation.usage or held.seq <= inherited else turn.usage
        differs = is_misread or held.usage != usage or _differs(held, turn)
        if differs or seqs.of(held) != seqs.of(turn):
            plan.turns[index] = _in_place_of(held, turn, usage if held.seq > inherited else None)
            plan.successors[held.seq] = turn.id
    return plan if gaps or plan.successors else None


def keep_redacted(history: History, log: list[v1.Turn]) -> None:
    """Redact the turns that a redacted line implies, in case the thread lacks them."""
    redacted, is_redacted = {turn.id for turn in history.stored if turn.redacted}, False
    for turn in log if redacted else ():
        if logs.IMPLIED not in turn.metadata:
            is_redacted = turn.id in redacted
        elif is_redacted and turn.parts and turn.id not in history.turns:
            turn.ClearField("native")
            turn.ClearField("parts")
            turn.parts.add(text=MARKER)


def reordered(history: History, conversation: Conversation) -> Plan | None:
    """The live path, if the thread has the tree's messages in an order that no path has."""
    if not (matches := _misplaced(history, conversation)):
        return None
    plan = Plan(conversation.turns + [turn for turn in history.stored if turn.seq not in matches])
    for index, held in enumerate(history.stored):
        if index < len(plan.turns) and _is_same(held, plan.turns[index]):
            plan.turns[index] = held
        elif turn := matches.get(held.seq):
            turn.annotations.update(held.annotations)
            plan.successors[held.seq] = turn.id
    return plan


def delete_spare_forks(destination: Destination, thread_id: str, tree: Conversation) -> None:
    """Delete an import's forks that have only the tree's messages, in an order that no path has."""
    for thread in destination.family(thread_id):
        if thread.lineage.initiator.type == "import" and thread.id.startswith(f"{thread_id}~"):
            fork = destination.read(thread)
            is_annotated = any(turn.annotations for turn in fork.stored)
            if not is_annotated and 0 < len(_misplaced(fork, tree)) == len(fork.stored):
                destination.write(v1.DeleteRequest(thread_id=thread.id))


def apply(
    destination: Destination, history: History, plan: Plan, at_hand: Collection[str], *also: Request
) -> None:
    """Carry out the plan in one commit, with the writes in `also`.

    `at_hand` are the ids of turns that the caller appends next if they are missing. That commit
    ends soon after the last turn that is not among them, so it is small for most threads.
    """
    thread, stored, seqs = history.thread, history.stored, _Seqs(plan)
    pairs = enumerate(zip(stored, plan.turns, strict=False))
    keep = next((n for n, (old, new) in pairs if old != new), min(len(stored), len(plan.turns)))
    rest = plan.turns[keep:]
    unique = [n for n, turn in enumerate(rest, 1) if turn.id not in at_hand or turn.annotations]
    turns = deepcopy(rest[: max([len(next(batches(rest))[0]), *unique])])
    inherited = _inherited(thread)
    for turn in turns:
        if turn.seq and turn.HasField("replaces"):
            turn.replaces.first, turn.replaces.last = seqs.of(turn)
        if 0 < turn.seq <= inherited:
            turn.ClearField("usage")
        turn.seq = 0
    ready = [destination.with_artifacts(thread.id, turn) for turn in turns]
    rewrite = append(history, ready, thread.updated_at.ToNanoseconds())
    rewrite.keep = keep
    removed = _total(turn.usage for turn in stored[max(keep, inherited) :])
    refund = v1.UpdateRequest(
        thread_id=thread.id, remove_usage=removed, updated_at=thread.updated_at
    )
    reply = destination.rewrite(
        [*also, refund], rewrite, _state_as_it_is(destination, thread, turns)
    )
    history.cut(keep)
    history.extend(ready, reply)


class _Seqs:
    """Where turns will be once a plan is carried out."""

    def __init__(self, plan: Plan) -> None:
        self._by_id = {turn.id: seq for seq, turn in enumerate(plan.turns, 1)}
        self._by_old = {turn.seq: seq for seq, turn in enumerate(plan.turns, 1)}
        self._by_old |= {old: self._by_id.get(id, 0) for old, id in plan.successors.items()}

    def of(self, turn: v1.Turn) -> tuple[int, int]:
        """The range that a turn replaces. One from the start still is, with turns put before it."""
        if not turn.HasField("replaces"):
            return 0, 0
        ends = turn.replaces
        if turn.seq:
            first, last = (self._by_old.get(end, 0) for end in (ends.first, ends.last))
            return 1 if ends.first == 1 else first, last
        first = self._by_id.get(ends.first_id, 0) if ends.first_id else ends.first or 1
        own = self._by_id.get(turn.id, 1)
        return first, self._by_id.get(ends.last_id, 0) if ends.last_id else ends.last or own - 1


def _has_all_lines(history: History, format: str, source: dict[str, v1.Turn]) -> bool:
    """Whether the file has only grown. If not, it would be read otherwise for that reason alone."""
    return all(
        turn.id in source and not history.was_edited(source[turn.id])
        for turn in history.stored
        if turn.native.format == format or logs.IMPLIED in turn.metadata
    )


def _redacted_like(held: v1.Turn, turn: v1.Turn) -> v1.Turn:
    """The source's turn with the stored content, so that no correction brings a secret back."""
    new = deepcopy(held)
    new.seq = 0
    for name in ("usage", "replaces"):
        new.ClearField(name)
        if turn.HasField(name):
            getattr(new, name).CopyFrom(getattr(turn, name))
    return new


def _differs(held: v1.Turn, turn: v1.Turn) -> bool:
    if (held.role, held.injected) != (turn.role, turn.injected):
        return True
    return held.parts != turn.parts and _words(held) != _words(turn)


def _is_same(held: v1.Turn, turn: v1.Turn) -> bool:
    return (held.id, held.native) == (turn.id, turn.native) and not _differs(held, turn)


def _words(turn: v1.Turn) -> list[object]:
    """A turn's content without its files, which depend on what lay beside the source."""
    return [
        (part.text, part.reasoning, part.tool_call, result.call_id, result.text, result.is_error)
        for part in turn.parts
        if part.WhichOneof("kind") not in ("image", "file", "data")
        for result in [part.tool_result]
    ]


def _in_place_of(held: v1.Turn, turn: v1.Turn, usage: v1.Usage | None) -> v1.Turn:
    new = deepcopy(turn)
    new.annotations.update(held.annotations)
    if not turn.id.startswith(values.DERIVED):
        # The line is equal JSON, but it keeps the bytes in which it was first stored.
        new.native.CopyFrom(held.native)
    new.ClearField("usage")
    if usage is not None and (usage.ByteSize() or turn.HasField("usage")):
        new.usage.CopyFrom(usage)
    return new


def _misplaced(history: History, conversation: Conversation) -> dict[int, v1.Turn | None]:
    """By seq, the source's turn for each imported one. Empty if all are in place or one is gone."""
    turns = {turn.id: turn for turn in chain(conversation.turns, *conversation.branches)}
    imported = [turn for turn in history.stored if turn.id.startswith(values.DERIVED)]
    if all(turn.id in turns for turn in imported) or any(turn.redacted for turn in imported):
        return {}
    by_message = {_message(turn): turn for turn in turns.values() if turn.native.data}
    with suppress(InvalidInput, KeyError):
        return {
            held.seq: by_message[_message(held)] if held.native.data else None for held in imported
        }
    return {}


def _message(turn: v1.Turn) -> tuple[str, ...]:
    return values.label(values.record_of(turn), "id", "uuid"), *(
        p.text for p in turn.parts if p.text
    )


def _inherited(thread: v1.Thread) -> int:
    """How many turns a branch shares with its source, whose usage they count toward."""
    return thread.lineage.at if thread.lineage.initiator.type == "import" else 0


def _total(usages: Iterable[v1.Usage]) -> v1.Usage:
    listed = list(usages)
    return v1.Usage(**{name: sum(getattr(each, name) for each in listed) for name in SUMMED})


def _state_as_it_is(
    destination: Destination, thread: v1.Thread, turns: list[v1.Turn]
) -> list[Request]:
    """The writes that undo what appending the turns again does to the state."""
    if not (keys := {key for turn in turns for key in turn.state_delta}):
        return []
    state = destination.state(thread.id) or {}
    kept = {key: state[key] for key in keys & state.keys()}
    return [
        v1.SetStateRequest(
            scope={"thread_id": thread.id}, values=kept, delete_keys=keys - state.keys()
        ),
        v1.UpdateRequest(thread_id=thread.id, updated_at=thread.updated_at),
    ]
