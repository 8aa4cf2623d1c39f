"""Merges archived threads into the store, without overwriting anything that the store has."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import threadd
from threadd import v1
from threadd.apps.importer.archive import compare
from threadd.apps.importer.archive.loader import Loader
from threadd.apps.importer.archive.redactions import Redactions
from threadd.apps.importer.job import ATTEMPTS, BATCH_BYTES, batches, subtract
from threadd.apps.importer.report import Outcome, Report
from threadd.client.methods import copy_of
from threadd.common import items
from threadd.common.errors import (
    Conflict,
    Error,
    InvalidInput,
    NotFound,
    Reason,
    Unavailable,
    quoted,
)
from threadd.common.limits import NAME_BYTES
from threadd.formats import entries
from threadd.formats.files import values
from threadd.formats.files.model import Archived

_SUFFIX = 10
# This is far below the daemon's default max_request_items.
_BATCH_ITEMS = 10_000


class _Target(NamedTuple):
    """The stored thread whose history starts with an archived thread's. Empty in a dry run."""

    id: str = ""
    uid: str = ""
    head: str = ""


class Restorer:
    """Takes the files and owners of one archive, in order."""

    def __init__(self, db: "threadd.Client", report: Report, file: str, dry_run: bool) -> None:
        self._db, self._report, self._file, self._dry_run = db, report, file, dry_run
        self._loader, self._redactions = Loader(db), Redactions(db)
        # Where each thread went, by its id in the archive; and its new uid, by its archived uid.
        self._targets: dict[str, _Target] = {}
        self._uids: dict[str, str] = {}
        self._conflicts = 0
        # The outcome for the current thread if only its first batches get loaded.
        self._partial: Outcome | None = None

    def close(self) -> None:
        self._loader.close()

    def take(self, archived: Archived) -> None:
        header = archived.header
        subject = _name(header)
        self._conflicts, self._partial = 0, None
        try:
            if header.HasField("file"):
                self._loader.keep(header.file)
            elif header.HasField("scope"):
                self._redactions.apply(archived.entries)
                self._add_missing(header.scope, archived.entries)
            else:
                self._restore(header.thread, archived.entries)
        except Unavailable:
            raise
        except Error as error:
            self._report.skip(self._file, archived.line, f"{subject}: {error}")
        finally:
            if self._partial:
                self._report.count(self._partial)
        if self._conflicts:
            kinds = (
                "annotations and records" if header.HasField("thread") else "state keys and records"
            )
            cause = f"{self._conflicts:,} of its {kinds} keep other values here"
            self._report.skip(self._file, archived.line, f"{subject}: {cause}")

    def _restore(self, header: v1.ArchivedThread, own: list[v1.Entry]) -> None:
        info = header.thread
        if header.shared and header.shared_with not in self._targets:
            raise InvalidInput(
                f"it shares turns with {quoted(header.shared_with)}, which is missing"
            )
        holder = self._targets[header.shared_with] if header.shared else _Target()
        self._targets.pop(info.id, None)
        header.shared_with = holder.id
        entries.rename(header, own, self._uids)
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                target, outcome = self._place(header, own, holder.head)
                break
            except Conflict:
                # Another writer changed the thread, often an import of the same archive.
                if not attempts_left:
                    raise
        self._targets[info.id], self._uids[info.uid] = target, target.uid or info.uid
        self._partial = None
        self._report.count(outcome)

    def _place(
        self, header: v1.ArchivedThread, own: list[v1.Entry], shared_head: str
    ) -> tuple[_Target, Outcome]:
        info = header.thread
        request = v1.LoadRequest(thread=header, shared_head=shared_head)
        for thread_id in _candidates(info):
            request.thread.thread.id = thread_id
            if (held := self._find(thread_id)) is None:
                return self._load(request, own, request.thread.shared), "added"
            if held.created_at != info.created_at:
                continue
            self._redactions.follow(held, request.thread.thread, header.shared, own)
            common = compare.common_turns(self._db, held, header, own)
            is_as_new = held.updated_at.ToNanoseconds() >= info.updated_at.ToNanoseconds()
            if common == info.turn_count and is_as_new:
                kept = [e for e in own if e.WhichOneof("kind") not in ("turn", "state")]
                missing = list(compare.without_known(self._db, held, common, kept))
                if held.HasField("redacted_up_to"):
                    self._redactions.apply(missing)
                added = self._add_missing(v1.Scope(thread_id=held.id), missing)
                return _Target(held.id, held.uid, held.head), "updated" if added else "unchanged"
            if header.shared <= common == held.turn_count:
                onward = copy_of(request)
                onward.expected_head = held.head
                try:
                    return self._load(onward, own, common), "updated"
                except Conflict as error:
                    if error.reason != Reason.VERSION_MOVED:
                        raise
            if common > request.thread.shared:
                _branch_from(held, common, request, header, own)
        raise InvalidInput("other threads have its id, and those for its other versions")

    def _find(self, thread_id: str) -> v1.Thread | None:
        with suppress(NotFound):
            found: v1.Thread = self._db.call(v1.GetRequest(thread_id=thread_id)).thread
            # Get also matches fingerprints, and such a match is another thread.
            return found if found.id == thread_id else None
        return None

    def _load(self, request: v1.LoadRequest, own: list[v1.Entry], length: int) -> _Target:
        """Load what follows the first `length` turns."""
        info = request.thread.thread
        if self._dry_run:
            self._report.turns_added += max(0, info.turn_count - length)
            return _Target()
        self._redactions.apply(own, info)
        updated = info.updated_at.ToNanoseconds()
        for batch, is_last in _batches(entries.after(own, length)):
            # Until the last batch, the thread is dated just before the archive's, so that a later
            # import resumes an interrupted one.
            info.updated_at.seconds, info.updated_at.nanos = divmod(updated - (not is_last), 10**9)
            del request.entries[:]
            request.entries.extend(batch)
            thread = self._loader.load(request).thread
            self._partial = self._partial or ("updated" if request.expected_head else "added")
            self._report.turns_added += thread.turn_count - length
            request.thread.ClearField("ancestors")
            request.expected_head, length = thread.head, thread.turn_count
        return _Target(thread.id, thread.uid, thread.head)

    def _add_missing(self, scope: v1.Scope, own: Iterable[v1.Entry]) -> int:
        """Give an owner what it lacks, and return how many things that was."""
        added = 0
        for batch, _ in () if self._dry_run else _batches(own):
            if batch:
                reply = self._loader.load(v1.LoadRequest(scope=scope, entries=batch))
                added += reply.added
                self._conflicts += reply.conflicts
        return added


def _batches(own: Iterable[v1.Entry]) -> Iterator[tuple[list[v1.Entry], bool]]:
    """Batches for Load. An entry counts as its share of a batch's bytes or items, if larger."""
    pieces = (piece for entry in own for piece in entries.in_pieces(entry, _BATCH_ITEMS))
    per_item = BATCH_BYTES // _BATCH_ITEMS
    return batches(pieces, lambda entry: max(entry.ByteSize(), items.count(entry) * per_item))


def _name(header: v1.Entry) -> str:
    match header.scope.WhichOneof("owner"):
        case "user":
            return f"user {quoted(header.scope.user.user)} of app {quoted(header.scope.user.app)}"
        case "app":
            return f"app {quoted(header.scope.app)}"
        case "namespace":
            return "the namespace"
    return f"thread {quoted(header.thread.thread.id or header.scope.thread_id)}"


def _candidates(info: v1.Thread) -> list[str]:
    """The ids to try: the thread's own, one from its uid, and one from its uid and version."""
    stem = info.id.encode()[: NAME_BYTES - _SUFFIX - 1].decode(errors="ignore")
    digests = values.digest(info.uid), values.digest(info.uid, info.version)
    return [info.id, *(f"{stem}~{digest[:_SUFFIX]}" for digest in digests)]


def _branch_from(
    held: v1.Thread,
    common: int,
    request: v1.LoadRequest,
    header: v1.ArchivedThread,
    own: list[v1.Entry],
) -> None:
    """Change the request to create a fork of the stored thread, where the two diverge."""
    fork, above = request.thread, held.lineage
    fork.shared, fork.shared_with, request.shared_head = common, held.id, held.head
    fork.ClearField("ancestors")
    fork.thread.lineage.CopyFrom(
        v1.Lineage(
            source_id=held.id,
            source_uid=held.uid,
            root_id=above.root_id or held.id,
            root_uid=above.root_uid or held.uid,
            depth=above.depth + 1,
            at=common,
            mode="stored_copy",
            initiator=v1.Initiator(type="import"),
        )
    )
    fork.thread.usage.CopyFrom(header.thread.usage)
    for entry in own:
        if entry.turn.turn.seq <= common and not entry.turn.writer_uid:
            subtract(fork.thread.usage, entry.turn.turn.usage)
