"""Load: putting the entries of an archive into the store as they were."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import Limits, check_name
from threadd.daemon.core import (
    annotations,
    artifacts,
    codec,
    inbox,
    integrity,
    owners,
    records,
    state,
    threads,
    times,
)
from threadd.daemon.core.annotations import Annotation, annotate
from threadd.daemon.core.archive import load_thread
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.inbox import calls
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.state import trie
from threadd.daemon.core.turns import append, prepare, segments
from threadd.daemon.core.turns.prepare import PreparedTurn
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import RecordRow, ReferenceRow, ThreadRow
from threadd.formats import entries


@dataclass
class _Target:
    owner: Owner
    # Whether only archives have written to the owner, so that replacing a value loses nothing.
    is_ours: bool
    response: v1.LoadResponse = field(default_factory=v1.LoadResponse)
    # These spare reading a large row again for each entry that names it.
    writers: dict[str, str] = field(default_factory=dict)
    held_state: dict[str, str] = field(default_factory=dict)


@dataclass
class _Run:
    """Consecutive turns that one thread wrote, with no change to state between them."""

    writer_uid: str
    first: int
    turns: list[PreparedTurn]


_Action = Callable[[Writer, _Target], None]


def load(call: Call, request: v1.LoadRequest) -> Step[v1.LoadResponse]:
    has_thread = request.HasField("thread")
    if has_thread:
        load_thread.check(request.thread, call.limits)
    actions = list(_prepare(request.entries, call.limits))
    needed = sorted(set().union(*map(entries.artifact_ids, request.entries)))

    def step(txn: Writer) -> v1.LoadResponse:
        for artifact_id in needed:
            artifacts.existing(txn, call.namespace, artifact_id)
        if has_thread:
            owner = owners.of_thread(load_thread.begin(txn, call, request))
        else:
            owner = owners.resolve(txn, call.namespace, request.scope)
        target = _Target(owner, has_thread)
        for action in actions:
            txn.pace()
            action(txn, target)
        if has_thread and owner.thread is not None:
            load_thread.finish(txn, owner.thread, request.thread)
            threads.describe(owner.thread, txn.now, target.response.thread)
        else:
            threads.keep_alive(txn, owner.thread)
        return target.response

    return step


def _prepare(given: Iterable[v1.Entry], limits: Limits) -> Iterator[_Action]:
    # A stored turn has both parts and native bytes, so it may be larger than it was sent.
    roomy = replace(limits, max_turn_bytes=limits.max_request_bytes)
    run = None
    newest: dict[bytes, RecordRow] = {}
    enqueued: list[PreparedTurn] = []
    for index, entry in enumerate(given):
        at, kind = f"entries[{index}]", entry.WhichOneof("kind")
        if kind == "turn":
            turn, writer = entry.turn.turn, entry.turn.writer_uid
            load_thread.check_uid(writer, f"{at}.turn.writer_uid")
            if not run or (run.writer_uid, run.first + len(run.turns)) != (writer, turn.seq):
                run = _Run(writer, turn.seq, [])
                yield partial(_add_turns, run)
            prepared = prepare.prepare_turn(turn, roomy, f"{at}.turn")
            run.turns.append(replace(prepared, state_delta=None, must_reach=False))
            continue
        run = None
        if kind == "state":
            yield partial(_set_state, entry.state.reset, _checked_state(entry.state, limits, at))
        elif kind == "reference":
            yield partial(_refer, _checked_reference(entry.reference, at))
        elif kind == "record":
            row = _checked_record(entry.record, limits, at)
            # Only a key's newest version counts, so the stored record is read once.
            key = entry.record.record.key
            if key not in newest or row.version > newest[key].version:
                newest[key] = row
        elif kind == "annotations":
            values = annotations.checked(entry.annotations.values, limits, f"{at}.annotations")
            yield partial(_annotate, entry.annotations.seq, values, limits)
        elif kind == "enqueued":
            prepared = calls.checked(entry.enqueued, roomy, f"{at}.enqueued")
            enqueued.append(replace(prepared, must_reach=False))
        else:
            raise InvalidInput(f"{at} is no turn, nor anything else that an owner holds")
    if enqueued:
        yield partial(_enqueue, enqueued, limits)
    for key, row in newest.items():
        yield partial(_put_record, key, row)


def _checked_state(change: v1.ArchivedState, limits: Limits, at: str) -> dict[str, str | None]:
    for key in (*change.values, *change.delete_keys):
        if key.startswith((state.USER, state.APP)):
            raise InvalidInput(f"{at} has the key {quoted(key)}, which is not its owner's own")
    values = state.checked(change.values, limits, f"{at}.state.values")
    return {**dict.fromkeys(change.delete_keys), **values}


def _checked_reference(reference: v1.ArchivedReference, at: str) -> v1.ArchivedReference:
    artifact, at = reference.artifact, f"{at}.reference.artifact"
    artifacts.parse_id(artifact.id)
    check_name(artifact.name, f"{at}.name")
    check_name(artifact.tool_call_id, f"{at}.tool_call_id")
    _check_clock(times.checked(artifact.created_at, f"{at}.created_at"), f"{at}.created_at")
    return reference


def _checked_record(archived: v1.ArchivedRecord, limits: Limits, at: str) -> RecordRow:
    record, at = archived.record, f"{at}.record"
    records.check_key(record.key, f"{at}.key")
    limits.check("max_turn_bytes", len(record.value), f"{at}.value")
    _check_clock(record.version, f"{at}.version")
    row = RecordRow(frame=codec.encode(record.value), version=record.version)
    if ttl := times.checked_duration(archived.ttl, f"{at}.ttl"):
        _check_clock(times.nanos(record.expires_at), f"{at}.expires_at")
        row.ttl, row.expires = ttl, times.nanos(record.expires_at)
    return row


def _check_clock(nanos: int, subject: str) -> None:
    if not 0 < nanos < 2**63:
        raise InvalidInput(f"{subject} is missing, or no time that a store could have given")


def _add_turns(run: _Run, txn: Writer, target: _Target) -> None:
    thread = target.owner.thread
    if thread is None or not target.is_ours:
        raise InvalidInput("turns need `thread`, not `scope`")
    if run.first != thread.info.turn_count + 1:
        raise InvalidInput(f"turn {run.first} cannot follow turn {thread.info.turn_count}")
    if run.writer_uid:
        segments.close_tip(txn, thread)
        if (writer := target.writers.get(run.writer_uid)) is None:
            writer = load_thread.local_uid(txn, thread.namespace, run.writer_uid)
            target.writers[run.writer_uid] = writer
        segments.open_tip(txn, thread, bytes.fromhex(writer))
    append.add_turns(txn, thread, run.turns)
    if thread.info.turn_count != run.first + len(run.turns) - 1:
        raise InvalidInput(f"a turn from {run.first} on has the id of an earlier one")
    if run.writer_uid:
        segments.close_tip(txn, thread)


def _set_state(reset: bool, values: dict[str, str | None], txn: Writer, target: _Target) -> None:
    owner, wanted = target.owner, values
    if owner.thread is not None and not target.is_ours:
        raise InvalidInput("a thread's state needs `thread`, not `scope`")
    if owner.thread is None:
        held = target.held_state
        for key in values:
            txn.pace()
            # A damaged value counts as absent, so the archive's replaces it.
            if key not in held and (text := integrity.unless_damaged(state.get, txn, owner, key)):
                held[key] = text
        wanted = {key: value for key, value in values.items() if key not in held}
        target.response.conflicts += sum(key in held and held[key] != values[key] for key in values)
    elif reset:
        wanted = {key: None for key, _ in trie.items(txn, owner.thread.state)} | values
        inbox.clear(txn, owner.thread)
    changed_keys = state.apply(txn, owner, wanted)
    state.report(txn, owner, changed_keys)
    target.response.added += len(changed_keys)


def _refer(archived: v1.ArchivedReference, txn: Writer, target: _Target) -> None:
    owner, given = target.owner, archived.artifact
    length = 0 if owner.thread is None else owner.thread.info.turn_count
    artifact = artifacts.existing(txn, owner.namespace, given.id)
    artifact.name, artifact.tool_call_id = given.name, given.tool_call_id
    artifact.created_at.CopyFrom(given.created_at)
    row = ReferenceRow(artifact=artifact, at=min(archived.at, length), scope=owner.names)
    target.response.added += references.restore(txn, owner, row)


def _put_record(key: bytes, row: RecordRow, txn: Writer, target: _Target) -> None:
    held = records.live(txn, target.owner.key, key)
    if records.expired(row, txn.now) or (held is not None and held.version >= row.version):
        return
    if held is None or target.is_ours:
        records.replace(txn, target.owner, key, row)
        target.response.added += 1
    elif codec.decode(held, txn.pace) != codec.decode(row, txn.pace):
        target.response.conflicts += 1


def _annotate(
    seq: int, archived: dict[str, Annotation], limits: Limits, txn: Writer, target: _Target
) -> None:
    thread = _thread_of(target)
    if not 1 <= seq <= thread.info.turn_count:
        raise InvalidInput(f"there are annotations for turn {seq}, which the thread lacks")
    held = integrity.unless_damaged(annotations.of_turn, txn, thread, seq) or {}
    changes = {name: each for name, each in archived.items() if held.get(name) != each.value}
    if not (target.is_ours or thread.loaded == thread.touched):
        target.response.conflicts += len(changes.keys() & held.keys())
        changes = {name: each for name, each in changes.items() if name not in held}
    annotate.apply(txn, thread, seq, changes, limits)
    target.response.added += len(changes)


def _enqueue(turns: list[PreparedTurn], limits: Limits, txn: Writer, target: _Target) -> None:
    target.response.added += inbox.add(txn, _thread_of(target), turns, limits, skip_reused_ids=True)


def _thread_of(target: _Target) -> ThreadRow:
    if target.owner.thread is None:
        raise InvalidInput("only a thread has annotations and an inbox")
    return target.owner.thread
