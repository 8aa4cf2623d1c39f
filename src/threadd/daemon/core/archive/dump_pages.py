"""The reads of a Dump. Each is one short transaction."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from threadd import v1
from threadd.daemon.core import (
    annotations,
    codec,
    inbox,
    integrity,
    owners,
    paging,
    records,
    state,
    threads,
    times,
)
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.state import shared, trie
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import lineage
from threadd.daemon.core.turns import history
from threadd.daemon.core.turns.history import Span
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, any_under
from threadd.daemon.storage.rows_pb2 import (
    RecordRow,
    ReferenceRow,
    SharedStateRow,
    ThreadRow,
    TurnRow,
)
from threadd.formats import entries

_SHARED_TABLES: dict[bytes, type[SharedStateRow | RecordRow | ReferenceRow]] = {
    keys.SHARED_STATE: SharedStateRow,
    keys.RECORD: RecordRow,
    keys.REFERENCE: ReferenceRow,
}


class Moment(NamedTuple):
    """An owner as one transaction saw it."""

    owner: Owner
    header: v1.Entry
    state: dict[str, str]
    references: list[v1.Entry]
    has_records: bool
    # The turns that the dump has not sent with an earlier thread, and the history's tip.
    spans: tuple[Span, ...] = ()
    tip: bytes = b""
    # These are read with the tip, so that an Accept meanwhile neither loses nor doubles a turn.
    enqueued: tuple[TurnRow, ...] = ()
    # The keys of the rows of shared state that were left out, because they are damaged.
    damaged: tuple[bytes, ...] = ()


class Sent(NamedTuple):
    """The turns and threads that the dump has sent so far."""

    # For each segment, the last seq that was sent, and the id of the thread that it came with.
    turns: dict[bytes, tuple[int, str]]
    uids: set[str]

    def add(self, moment: Moment) -> None:
        header = moment.header.thread
        self.turns.update((span.segment, (span.last, header.thread.id)) for span in moment.spans)
        self.uids.update([header.thread.uid, *(each.uid for each in header.ancestors)])


def thread(txn: Reader, uid: bytes, sent: Sent) -> Moment | None:
    if (row := threads.by_uid(txn, uid)) is None:
        return None
    header = v1.ArchivedThread(thread=threads.describe(row, txn.now), dropped_keys=row.dropped_keys)
    header.thread.is_running = False
    spans = []
    for span in history.spans_back(txn, row.tip, 1, row.info.turn_count):
        done, holder = sent.turns.get(span.segment, (0, ""))
        if done < span.last:
            spans.append(span._replace(first=max(span.first, done + 1)))
        if done:
            header.shared, header.shared_with = min(done, span.last), holder
            break
    above = row.info.lineage.source_uid
    while above not in sent.uids and (
        ancestor := lineage.relative(txn, row.namespace, bytes.fromhex(above))
    ):
        ancestor.ClearField("thread")
        header.ancestors.append(ancestor)
        above = ancestor.lineage.source_uid
    own = dict(trie.items(txn, row.state))
    moment = _moment(txn, owners.of_thread(row), v1.Entry(thread=header), own)
    waiting = inbox.stored(txn, uid) if row.info.inbox_count else ()
    enqueued = tuple(integrity.parse(TurnRow, value) for _, value in waiting)
    return moment._replace(spans=tuple(reversed(spans)), tip=row.tip, enqueued=enqueued)


def listed_thread(txn: Reader, place: bytes, sent: Sent) -> Moment | None:
    """As `thread`, but it is damage if the row is missing while its place in the order remains."""
    if (moment := thread(txn, keys.trailing_id(place), sent)) is None and txn.get(
        place
    ) is not None:
        raise integrity.damaged("an index names a missing thread")
    return moment


def scope(txn: Reader, owner: Owner, whole: bool) -> Moment:
    """A user, an app or the namespace. Unless `whole` is set, only its state is read."""
    header = v1.Entry(scope=owner.scope)
    own, damaged = {}, []
    for key, row in shared.rows(txn, owner.key):
        if row is None:
            damaged.append(key)
        else:
            own[row.key] = row.value
    moment = _moment(txn, owner, header, own) if whole else Moment(owner, header, own, [], False)
    return moment._replace(damaged=tuple(damaged))


def turns(txn: Reader, owner: Owner, span: Span, mark: bytes) -> tuple[list[v1.Entry], Span, bytes]:
    """The span's first turns, each after the changes to state before it, and the rest of it.

    `mark` is the root of the state before the last turn that was read. The new one is returned.
    """
    writer = history.load_segment(txn, span.segment).writer
    writer_uid = "" if keys.thread_owner(writer) == owner.key else writer.hex()
    found: list[v1.Entry] = []
    budget, seq = paging.Budget(), span.last
    for seq, row in history.page(txn, *span):
        if seq == span.first:
            root = state.marked(txn, span.segment, seq)
        elif (changed := txn.get(keys.state_mark(span.segment, seq))) is not None:
            root = changed
        for change in _state_changes(txn, mark, root):
            found.append(change)
            budget.spend(change.ByteSize())
        mark = root
        entry = v1.Entry(turn=v1.ArchivedTurn(writer_uid=writer_uid))
        codec.decode_turn(seq, row, into=entry.turn.turn, pace=txn.pace)
        found.append(entry)
        if budget.is_spent:
            break
    return found, span._replace(first=seq + 1), mark


def enqueued(txn: Reader, row: TurnRow) -> v1.Entry:
    codec.decode_turn(0, row, into=(entry := v1.Entry()).enqueued, pace=txn.pace)
    return entry


def _state_changes(txn: Reader, before: bytes, after: bytes) -> Iterator[v1.Entry]:
    changed = {key: trie.get(txn, after, key) for key in trie.differing_keys(txn, before, after)}
    deleted = {key: "" for key, value in changed.items() if value is None}
    values = {key: value for key, value in changed.items() if value is not None}
    return entries.state_changes(deleted, values, txn.pace)


def some_annotations(txn: Reader, then: ThreadRow, first: int) -> list[v1.Entry]:
    """Those from the seq `first` on, of the turns that the thread had then and still has."""
    if not then.tip or (thread := threads.by_uid(txn, then.uid)) is None:
        return []
    held = history.shared_length(txn, thread, then.tip, then.info.turn_count)
    found = (
        v1.Entry(annotations=v1.ArchivedAnnotations(seq=seq, values=values))
        for seq, values in annotations.each(txn, thread, first, held)
    )
    return paging.first_page(found, v1.Entry.ByteSize)[0]


def some_records(txn: Reader, owner: Owner, low: bytes) -> list[v1.Entry]:
    def archived(key: bytes, row: RecordRow) -> v1.Entry:
        entry = v1.Entry(record=v1.ArchivedRecord(record=records.describe(txn, key, row)))
        if row.expires:
            times.assign(entry.record.ttl, row.ttl)
        return entry

    rows = records.scan(txn, owner.key, low)
    live = (archived(key, row) for key, row in rows if not records.expired(row, txn.now))
    return paging.first_page(live, v1.Entry.ByteSize)[0]


async def shared_owners(
    store: Store, namespace: str, within: bytes | None = None
) -> tuple[list[Owner], list[bytes]]:
    """The namespace, and each user and app that owns something. An owner may be repeated.

    With `within`, it gives only the owners whose keys start with that. It also returns the keys of
    the damaged rows that it passed over, whose owners may be missing.
    """

    def owner_of(
        table: bytes, kind: bytes, txn: Reader, rest: bytes, value: bytes
    ) -> tuple[bytes, Owner | bytes]:
        row: SharedStateRow | RecordRow | ReferenceRow | None
        if table != keys.SHARED_STATE:
            row = integrity.parse(_SHARED_TABLES[table], value)
        elif (row := shared.if_sound(table + kind + rest, value)) is None:
            return rest, table + kind + rest
        owner = owners.resolve(txn, namespace, row.scope)
        return owner.key.removeprefix(kind), owner

    found = [] if within else [owners.of_namespace(namespace)]
    damaged = []
    for table, kind in product(
        _SHARED_TABLES, [within] if within else keys.named_owners(namespace)
    ):
        async for each in paging.scan_groups(
            store.engine, table + kind, partial(owner_of, table, kind)
        ):
            if isinstance(each, Owner):
                found.append(each)
            else:
                damaged.append(each)
    return found, damaged


def _moment(txn: Reader, owner: Owner, header: v1.Entry, own: dict[str, str]) -> Moment:
    made = [
        v1.Entry(reference=v1.ArchivedReference(artifact=row.artifact, at=row.at))
        for _, row in references.of(txn, owner.key)
    ]
    return Moment(owner, header, own, made, any_under(txn, keys.record(owner.key)))
