"""Brings one conversation into a store that may hold some of it, or another version."""

from contextlib import suppress
from dataclasses import replace

from threadd import v1
from threadd.apps.importer import corrections, misread, stored_logs, thread_ids, undone
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.history import History
from threadd.apps.importer.job import ATTEMPTS, Job, append, batches, timestamp, updated_at
from threadd.apps.importer.ledger import Ledger
from threadd.apps.importer.redactions import Redactions, is_earlier_export
from threadd.apps.importer.report import Notice, Outcome, Report
from threadd.common.errors import Conflict, InvalidInput, Locked, NotFound, Reason, quoted
from threadd.formats.files import settings, trees, values
from threadd.formats.files.model import NeedsWholeFile

_RACES = (Reason.HEAD_MOVED, Reason.RECORD_MISMATCH)


class Merge:
    """Each append expects the head that was read, and the merge restarts if the head has moved."""

    def __init__(
        self, job: Job, destination: Destination, claims: thread_ids.Claims, report: Report
    ) -> None:
        self._job = job
        self._conversation = job.conversation
        self._destination = destination
        self._claims = claims
        self._report = report
        self._histories: dict[str, History] = {}
        # The ids of the threads created, changed and used as a target, across all attempts.
        self._created: set[str] = set()
        self._changed: set[str] = set()
        self._targets: set[str] = set()
        self._redactions = Redactions()
        self._spare_id = ""
        # The ids of the turns that a correction took out, which are not new when they come back.
        self._removed: set[str] = set()
        self._uncounted: list[tuple[v1.Turn, v1.Usage]] = []

    def run(self, first: v1.CreateResponse | None) -> None:
        """Merge. `first` is the reply to creating the first candidate id, if the caller has it."""
        base = None
        try:
            for attempts_left in reversed(range(ATTEMPTS)):
                try:
                    base = self._choose(first)
                    return self._place_all(base)
                except Conflict as error:
                    if error.reason not in _RACES or not attempts_left:
                        raise
                    first = None
                    self._histories.clear()
        finally:
            if base and not self._conversation.id:
                self._claims.claim(self._job.file_number, base.thread.id)
            self._count()

    def extend(self, thread: v1.Thread) -> None:
        """Append a log's tail without reading the thread. Whatever fails needs the whole file."""
        conversation, history = self._conversation, History(thread, created=False)
        try:
            self._relate(history)
            self._update(history)
            for batch, _ in batches(conversation.turns):
                ready = [self._destination.with_artifacts(thread.id, turn) for turn in batch]
                reply = self._destination.write(append(history, ready, conversation.updated))
                self._note_appended(history, ready, reply)
                if reply.added < len(ready):
                    raise NeedsWholeFile
        except (Conflict, InvalidInput, NotFound, Locked):
            raise NeedsWholeFile from None
        self._count()
        self._job.on_stored(conversation, history.thread.head)

    def _count(self) -> None:
        for target in self._targets | self._created | self._changed:
            changed: Outcome = "updated" if target in self._changed else "unchanged"
            self._report.count("added" if target in self._created else changed)

    def _choose(self, first: v1.CreateResponse | None) -> History:
        conversation, file = self._conversation, self._job.file_number
        if conversation.id:
            return self._open(conversation.id, first)
        candidates = thread_ids.candidates(conversation)
        for candidate in self._claims.unclaimed(file, candidates):
            history = self._open(candidate, first if candidate == candidates[0] else None)
            if not history.diverges_from(conversation.turns):
                return history
        # Every candidate id is taken, for example by identical conversations earlier in the file.
        stem = f"{candidates[-1]}-"
        self._spare_id = self._spare_id or f"{stem}{self._claims.claim(file, stem) + 1}"
        return self._open(self._spare_id, None)

    def _open(self, thread_id: str, opened: v1.CreateResponse | None) -> History:
        opened = opened or self._destination.write(self._job.create(thread_id))
        return self._remember(self._destination.history(opened))

    def _remember(self, history: History) -> History:
        self._histories[history.thread.id] = history
        self._redactions.learn(history.stored, self._conversation)
        if history.created:
            self._created.add(history.thread.id)
        return history

    def _place_all(self, base: History) -> None:
        if is_earlier_export(self._conversation, base):
            raise InvalidInput(
                f"thread {quoted(base.thread.id)} has been redacted, and this copy of it could"
                " undo that; only an archive can be merged into it"
            )
        conversation = self._conversation = stored_logs.whole(self._job, base, self._destination)
        if conversation.base:
            cause = f"its earlier turns are added once {quoted(conversation.base[0])} is imported"
            self._report.notice(Notice("unread", self._job.file, conversation.line, cause))
        self._inherit_redactions(base)
        if self._job.former_id in base.turns and not any(turn.redacted for turn in base.stored):
            self._rewrite(base, misread.without_misread(base, conversation), [])
        self._relate(base)
        if conversation.is_log:
            corrections.keep_redacted(base, conversation.turns)
            self._correct(base, conversation.turns)
            target, missing = base, base.missing_records(conversation.turns)
            spent = (turn.usage for _, turn in base.turns.values() if turn.HasField("usage"))
            hiding = undone.events(base, conversation, missing)
            missing = hiding + self._job.with_usage(missing, spent)
        else:
            if conversation.is_tree:
                self._reorder(base)
            visited = self._walk(base, conversation.turns)
            self._correct(target := visited[-1], conversation.turns)
            counted = {
                id: turn.usage
                for history in visited
                for id, (_, turn) in history.turns.items()
                if id.startswith(values.DERIVED) and turn.HasField("usage")
            }
            missing = conversation.turns[target.shared(conversation.turns) :]
            missing = self._job.with_usage(missing, counted.values())
        if target is not base or not base.created:
            self._update(target)
        self._extend(target, missing, conversation.updated)
        for path in conversation.branches:
            target = self._walk(base, path, is_branch=True)[-1]
            self._correct(target, path)
            self._extend(target, path[target.shared(path) :], path[-1].created_at.ToNanoseconds())
        if self._redactions:  # Only the whole file can tell what to keep out of a later tail.
            conversation = replace(conversation, memory=None)
        self._job.on_stored(conversation, base.thread.head)
        if base.thread.id in self._created:
            self._complete_forks(base.thread.id)

    def _inherit_redactions(self, base: History) -> None:
        """A fork that a tool made has copies of its source's lines, as they were in the file."""
        conversation, destination = self._conversation, self._destination
        source = conversation.lineage and destination.find(conversation.lineage.source_id)
        if not (source and source.HasField("redacted_up_to")):
            return
        self._redactions.learn(destination.read(source).stored, conversation)
        if base.created and self._redactions:
            state = settings.first_state(conversation, base.thread.id)
            self._set(base, *self._redactions.changes(conversation.fields, state, {}))

    def _complete_forks(self, thread_id: str) -> None:
        """Give the thread's lines to the forks that only point into it, and came before it."""
        for fork in stored_logs.forks_in_wait(self._destination, thread_id, self._job):
            job = Job(fork, self._job.file, self._job.file_number, self._job.origin)
            Merge(job, self._destination, self._claims, Report(lambda _: None)).run(None)

    def _relate(self, history: History) -> None:
        """Leave out the usage that other threads have counted, and name the thread's source."""
        conversation, thread = self._conversation, history.thread
        if conversation.charges:
            # An earlier attempt may have left out a call that has since become this thread's.
            for turn, usage in self._uncounted:
                turn.usage.CopyFrom(usage)
            self._uncounted = Ledger(self._destination, thread, conversation).settle()
        if conversation.lineage and not thread.HasField("lineage"):
            lineage = conversation.lineage
            if point := conversation.fork_point:
                lineage.at = self._destination.seq_of(lineage.source_id, point) or lineage.at
            request = v1.UpdateRequest(
                thread_id=thread.id, lineage=lineage, updated_at=thread.updated_at
            )
            # Two files may each claim to be a fork of the other. The later one then stays a root.
            with suppress(InvalidInput):
                self._destination.write(request)
                self._changed.add(thread.id)

    def _correct(self, history: History, path: list[v1.Turn]) -> None:
        if wanted := corrections.corrected(history, self._conversation, path):
            self._rewrite(history, wanted, path)

    def _reorder(self, base: History) -> None:
        """Mend a tree that an earlier import took in the order of its file."""
        if wanted := corrections.reordered(base, self._conversation):
            corrections.delete_spare_forks(self._destination, base.thread.id, self._conversation)
            self._rewrite(base, wanted, self._conversation.turns)

    def _rewrite(self, history: History, wanted: corrections.Plan, path: list[v1.Turn]) -> None:
        thread, before = history.thread, set(history.turns)
        wanted.turns = [turn if turn.seq else self._redactions.turn(turn) for turn in wanted.turns]
        try:
            corrections.apply(self._destination, history, wanted, {turn.id for turn in path})
        except (InvalidInput, NotFound) as error:
            cause = f"the earlier import of {quoted(thread.id)} cannot be corrected: {error}"
            self._report.skip(self._job.file, self._conversation.line, cause)
            return
        self._changed.add(thread.id)
        self._removed |= before - history.turns.keys()
        self._report.turns_added += len(history.turns.keys() - before)

    def _walk(self, base: History, path: list[v1.Turn], is_branch: bool = False) -> list[History]:
        """List the threads from `base` through its forks to the one that `path` continues."""
        visited = [history := base]
        while (shared := history.shared(path)) < len(path):
            fork_id = trees.fork_id(base.thread.id, path[shared])
            must_fork = history.diverges_from(path) or (is_branch and history is base)
            if not must_fork or any(fork_id == seen.thread.id for seen in visited):
                break
            if fork_id not in self._histories:
                # Without fields, a fork inherits its source's.
                is_redacted = history.thread.HasField("redacted_up_to") or self._redactions
                request = v1.CreateForkRequest(
                    source_id=history.thread.id,
                    id=fork_id,
                    at=history.turns[path[shared - 1].id][0] if shared else 0,
                    fields=None if is_redacted else self._conversation.fields,
                    initiator=v1.Initiator(type="import"),
                    created_at=timestamp(path[shared].created_at.ToNanoseconds()),
                )
                self._remember(self._destination.fork(history, request))
            visited.append(history := self._histories[fork_id])
        return visited

    def _update(self, history: History) -> None:
        conversation, thread = self._conversation, history.thread
        if not settings.first_state(conversation, thread.id):
            return
        if (held := self._destination.state(thread.id)) is None:
            return
        changes = settings.changes(conversation, thread, held)
        self._set(history, *self._redactions.changes(*changes, held))

    def _set(self, history: History, fields: v1.ThreadFields, state: dict[str, str]) -> None:
        thread_id, updated = history.thread.id, updated_at(history, self._conversation.updated)
        if state or fields.ListFields():
            self._destination.write(
                v1.SetStateRequest(scope=v1.Scope(thread_id=thread_id), values=state),
                v1.UpdateRequest(thread_id=thread_id, fields=fields, updated_at=updated),
            )
        if fields.ListFields() or state.keys() - {settings.STATE_KEY}:
            self._changed.add(thread_id)

    def _extend(self, history: History, turns: list[v1.Turn], updated: int) -> None:
        for batch, _ in batches(map(self._redactions.turn, turns)) if turns else ():
            ready = [self._destination.with_artifacts(history.thread.id, turn) for turn in batch]
            self._append(history, ready, updated)
        self._targets.add(history.thread.id)

    def _append(self, history: History, turns: list[v1.Turn], updated: int) -> None:
        """Append the turns. If the daemon refuses them, bisect to skip only the invalid ones."""
        try:
            reply = self._destination.write(append(history, turns, updated))
        except InvalidInput as error:
            if len(turns) > 1:
                self._append(history, turns[: len(turns) // 2], updated)
                self._append(history, turns[len(turns) // 2 :], updated)
            else:
                self._skip_turn(history, turns[0], error)
            return
        self._note_appended(history, turns, reply)

    def _note_appended(
        self, history: History, turns: list[v1.Turn], reply: v1.AppendResponse
    ) -> None:
        history.extend(turns, reply)
        self._changed.add(history.thread.id)
        self._report.turns_added += reply.added - sum(turn.id in self._removed for turn in turns)

    def _skip_turn(self, history: History, turn: v1.Turn, error: InvalidInput) -> None:
        conversation, thread = self._conversation, history.thread
        cause = (
            f"the turn after turn {thread.turn_count} of {quoted(thread.id)} is refused: {error}"
        )
        self._report.skip(self._job.file, conversation.lines.get(turn.id, conversation.line), cause)
        for later in conversation.turns:
            ends = later.replaces
            if ends.first_id == ends.last_id == turn.id:
                later.ClearField("replaces")
            elif ends.first_id == turn.id:
                ends.first_id, ends.first = "", thread.turn_count + 1
            elif ends.last_id == turn.id:
                ends.last_id, ends.last = "", thread.turn_count
