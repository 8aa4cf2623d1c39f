"""Redacts state: a thread's as it is and as it was before each turn, and shared state."""

from collections.abc import Mapping

from threadd.daemon.admin.redaction.job import Job, save
from threadd.daemon.core import owners, paging, state, threads
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.state import shared, trie
from threadd.daemon.core.turns import history
from threadd.daemon.core.turns.history import Span
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, first
from threadd.daemon.storage.rows_pb2 import ThreadRow
from threadd.formats.redaction import Redactor

_MARKS_IN_A_STEP = 64
# Keys to set, and with None to delete.
Changes = dict[str, str | None]


class Versions:
    """Redacts versions of threads' state. They share most nodes, so each is examined once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._changes: dict[bytes, Changes] = {b"": {}}

    async def current(self, thread: ThreadRow) -> None:
        job = self._job
        has_text = bool(await job.store.read(self._in, thread.state))
        if has_text and await job.write(self._swap, thread.uid):
            job.changed(owners.of_thread(thread), "state")

    async def marks(self, thread: ThreadRow, span: Span) -> int:
        """Redact the marks of the span's turns. Return the first seq that had a text, or 0."""
        job, earliest = self._job, 0
        ends = keys.number(span.first), keys.number(span.last + 1)
        prefix = keys.state_marks(span.segment)
        async for page in paging.scan(job.store.engine, prefix, *ends, _MARKS_IN_A_STEP):
            found = await paging.read_each(job.store.engine, self._in, [root for _, root in page])
            seqs = [keys.parse_number(at) for (at, _), has in zip(page, found, strict=True) if has]
            if seqs:
                await job.write(self._swap_marks, span.segment, seqs)
                job.changed(owners.of_thread(thread), "state")
                earliest = earliest or seqs[0]
        return earliest

    def _in(self, txn: Reader, name: bytes) -> Changes:
        """What would rid the node, and those under it, of the texts."""
        if name not in self._changes:
            node, changes = trie.load(txn, name), Changes()
            for child in node.children:
                changes |= self._in(txn, child)
            for entry in node.entries:
                changes |= _changes(self._job.redactor, {entry.key: trie.value_of(txn, entry)})
            self._changes[name] = changes
        return self._changes[name]

    def _redacted(self, txn: Writer, root: bytes) -> bytes:
        return trie.swap(txn, root, trie.changed(txn, root, self._in(txn, root)))

    def _swap(self, txn: Writer, uid: bytes) -> bool:
        if (thread := threads.by_uid(txn, uid)) is None or not self._in(txn, thread.state):
            return False
        state.report(txn, owners.of_thread(thread), _still_set(self._in(txn, thread.state)))
        thread.state = self._redacted(txn, thread.state)
        save(txn, thread)
        return True

    def _swap_marks(self, txn: Writer, segment: bytes, seqs: list[int]) -> None:
        marks = {key: txn.get(key) for key in (keys.state_mark(segment, seq) for seq in seqs)}
        if not any(marks.values()):
            return  # They have been freed since they were read.
        for key, root in marks.items():
            if root:
                txn.put(key, self._redacted(txn, root))
        for uid, _ in list(history.holders(txn, segment, seqs[0])):
            if (holder := threads.if_sound(txn, uid)) is not None:
                if holder.tip_open and holder.tip == segment:
                    newest = first(txn.scan(keys.state_marks(segment), reverse=True))
                    holder.marked_state = newest[1] if newest else b""
                save(txn, holder)


async def of_shared(job: Job, owner: Owner) -> None:
    prefix = keys.shared_state(owner.key)

    def key_with_text(rest: bytes, value: bytes) -> str | None:
        row = shared.if_sound(prefix + rest, value)
        return row.key if row and _changes(job.redactor, {row.key: row.value}) else None

    def step(txn: Writer, names: list[str]) -> None:
        held = {name: value for name in names if (value := shared.get(txn, owner, name))}
        for name, value in (changes := _changes(job.redactor, held)).items():
            shared.assign(txn, owner, name, value)
        state.report(txn, owner, _still_set(changes))

    async for page in job.examine(prefix, key_with_text):
        if names := [name for _, name in page if name is not None]:
            await job.write(step, names)
            job.changed(owner, "state")


def _changes(redactor: Redactor, values: Mapping[str, str]) -> Changes:
    changes = Changes()
    for key, value in values.items():
        if (redacted := (redactor.text(key), redactor.json(value))) != (key, value):
            changes[key] = None
            changes[redacted[0]] = redacted[1]
    return changes


def _still_set(changes: Changes) -> list[str]:
    """A key that is deleted holds a text, so it must not enter the change log."""
    return [key for key, value in changes.items() if value is not None]
