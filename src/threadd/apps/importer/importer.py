"""Runs an import: reads each file, and passes its conversations to the batcher or restorer."""

import io
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import threadd
from threadd.apps.importer import misread
from threadd.apps.importer.archive import Restorer
from threadd.apps.importer.batcher import Batcher
from threadd.apps.importer.containers import File, unpack
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.dry_run import DryRun
from threadd.apps.importer.job import Job
from threadd.apps.importer.nearby import nearby
from threadd.apps.importer.report import Notice, Report
from threadd.apps.importer.sources import STDIN, Entry
from threadd.apps.importer.tails import Bookmark, Place, Tracked, read_tail
from threadd.apps.importer.thread_ids import Claims
from threadd.common import jsontext
from threadd.common.errors import quoted
from threadd.common.limits import KIB, Limits
from threadd.formats import files
from threadd.formats.files import Archived, Conversation, Origin, Problem, UnknownFormat
from threadd.formats.files.model import Item, NeedsWholeFile

# A file's extra fields are kept in one state value, which needs room for the importer's digests.
_MAX_STATE_BYTES = Limits.max_state_value_bytes - 64 * KIB


class Importer:
    def __init__(
        self,
        db: "threadd.Client",
        report: Report,
        *,
        format: str | None = None,
        dry_run: bool = False,
        max_record_bytes: int = files.MAX_RECORD_BYTES,
        bookmarks: MutableMapping[str, bytes] | None = None,
        admit: Callable[[Conversation | Archived], bool] = lambda _: True,
        destination: Destination | None = None,
        sessions: dict[str, set[str]] | None = None,
    ) -> None:
        """With `bookmarks`, a log that has only grown is read from where its last import stopped.

        They are opaque values by path, which the caller may store for a later importer. Each has
        the title of its thread. A conversation for which `admit` returns False is left out.
        `sessions` is filled with what was read of each database, by path, which is not read again.
        """
        self._bookmarks = None if dry_run else bookmarks
        self._admit = admit
        self._destination = destination or Destination(db)
        self._sessions = sessions
        self._db = db
        self._report = report
        self._format = format
        self._dry_run = dry_run
        self._max_record_bytes = max_record_bytes
        self._versions: dict[str, tuple[int, ...]] = {}

    def changed(self, entries: list[Entry]) -> list[Entry]:
        """The entries that are new, or have changed since this importer read them."""
        return [entry for entry in entries if self._versions.get(entry.path) != entry.version]

    def run(self, entries: list[Entry], progress: Callable[[int], None] = lambda _: None) -> None:
        """Import the files. `progress` is called with the number of bytes read so far."""
        # A database without a name is a temporary file with a small cache.
        scratch = sqlite3.connect("", check_same_thread=False)
        with closing(scratch), ThreadPoolExecutor(1) as sender:
            destination = DryRun(self._db, scratch) if self._dry_run else self._destination
            batcher = Batcher(destination, Claims(scratch), self._report, sender)
            done = 0
            numbers: dict[int, str] = {}
            for entry in entries:
                if not self._take_tail(entry, batcher, destination):
                    for file, is_named, source in self._files(entry):
                        numbers[self._report.files + 1] = entry.path
                        for _ in self._take(file, is_named, source, batcher):
                            progress(done + source.offset)
                done += entry.size
            batcher.flush()
        postponed = {numbers[number] for number in batcher.postponed}
        self._versions |= {e.path: e.version for e in entries if e.path not in postponed}

    def _take_tail(self, entry: Entry, batcher: Batcher, destination: Destination) -> bool:
        """Import what was added to a log since its bookmark. False if it must be read whole."""
        if self._bookmarks is None or not (mark := Bookmark.loads(self._bookmarks.get(entry.path))):
            return False
        batcher.flush()
        try:
            tail = read_tail(entry.path, mark, destination, self._max_record_bytes)
            if tail.conversation:
                on_stored = partial(self._bookmark, entry.path, tail.place)
                job = Job(
                    tail.conversation, entry.path, self._report.files + 1, on_stored=on_stored
                )
                batcher.extend(job, tail.thread)
            else:
                self._report.count("unchanged")
        except (NeedsWholeFile, OSError):
            del self._bookmarks[entry.path]
            return False
        self._report.files += 1
        for problem in tail.problems:
            self._tell(entry.path, problem)
        return True

    def _bookmark(self, path: str, place: Place | None, read: Conversation, head: str) -> None:
        if self._bookmarks is not None and place and read.memory is not None:
            self._bookmarks[path] = Bookmark.after(place, read, head).dumps()

    def _take(
        self, file: File, is_named: bool, source: Tracked, batcher: Batcher
    ) -> Iterator[None]:
        """Import the file, yielding after each conversation so that progress can be shown."""
        origin, warned = file.origin, set[str]()
        # Claude Code keeps its tools' large outputs there, and one may look like a conversation.
        if not is_named and Path(origin.name).parent.name == "tool-results":
            self._report.files_ignored += 1
            return
        if source.path and not file.is_member:
            origin = replace(origin, nearby=nearby(source.path))
        with closing(Restorer(self._db, self._report, origin.name, self._dry_run)) as restorer:
            for found in self._read(source.watch(file.items), origin, is_named):
                if not self._admit(found):
                    continue
                if isinstance(found, Archived):
                    batcher.flush()
                    restorer.take(found)
                else:
                    self._warn(origin.name, found, warned)
                    self._drop_oversized(origin.name, found)
                    has_tails = self._bookmarks is not None and found.memory is not None
                    on_stored = partial(
                        self._bookmark, source.path, source.place() if has_tails else None
                    )
                    job = Job(found, origin.name, self._report.files, origin, on_stored)
                    job.former_id = misread.former_id(found, source.last)
                    batcher.add(job)
                yield

    def _files(self, entry: Entry) -> Iterator[tuple[File, bool, Tracked]]:
        """Each file in the entry, whether it was named, and the entry as far as it was read."""
        is_stdin = entry.path == STDIN
        name = "standard input" if is_stdin else entry.path
        try:
            opened = nullcontext(sys.stdin.buffer) if is_stdin else open(entry.path, "rb")  # noqa: SIM115
        except OSError as error:
            self._report.skip(name, 0, error.strerror or str(error))
            return
        is_named = entry.path == entry.root
        before = self._report.files + self._report.skipped
        with opened as raw:
            path = Path(entry.path) if not is_stdin and os.path.isfile(entry.path) else None
            source = Tracked(raw, entry.path if path else "")
            seen = None if self._sessions is None else self._sessions.setdefault(name, set())
            for file in unpack(name, io.BufferedReader(source), path, self._max_record_bytes, seen):
                yield file, is_named and not file.is_member, source
        if is_named and before == self._report.files + self._report.skipped:
            self._report.skip(name, 0, f"it holds no file in {files.A_KNOWN_FORMAT}")

    def _read(
        self, items: Iterable[Item], origin: Origin, is_named: bool
    ) -> Iterator[Conversation | Archived]:
        """Read a file. An unknown format is an error only if the user named the file itself."""
        name = origin.name
        self._report.files += 1
        is_empty = True
        try:
            for result in files.read(items, origin, self._format, is_named):
                is_empty = False
                if isinstance(result, Problem):
                    self._tell(name, result)
                else:
                    yield result
        except UnknownFormat as error:
            problem = error.problem
            if problem and (not is_named or not problem.line or _is_being_written(name, problem)):
                self._tell(name, problem)
            elif is_named:
                self._report.skip(name, 0, str(error))
            else:
                self._report.files -= 1
                self._report.files_ignored += 1
            return
        if is_empty and is_named:
            self._report.notice(Notice("empty", name, 0, "it is empty"))

    def _tell(self, name: str, problem: Problem) -> None:
        if _is_being_written(name, problem):
            cause = "the line is still being written; the next import takes it"
            self._report.notice(Notice("unfinished", name, problem.line, cause))
        else:
            self._report.skip(name, problem.line, problem.cause)

    def _warn(self, name: str, conversation: Conversation, warned: set[str]) -> None:
        """Say, once for a file, what was not read as users would expect."""
        if unread := sorted(conversation.unread - warned):
            cause = f"not read, here and perhaps further on: {', '.join(unread)}"
            self._report.notice(Notice("unread", name, conversation.line, cause))
            warned.update(unread)
        # These have events of their own, so their readers report an unknown role in `unread`.
        if conversation.is_log or conversation.is_tree or conversation.drops_undone:
            return
        if "event" not in warned and any(turn.role == "event" for turn in conversation.turns):
            cause = "messages with an unknown role, the first of them here, are kept as events"
            self._report.notice(Notice("unknown_role", name, conversation.line, cause))
            warned.add("event")

    def _drop_oversized(self, name: str, conversation: Conversation) -> None:
        """Drop values too large for state, so that the messages can still be imported."""
        for holder in (conversation.state, conversation.rest):
            sizes = {key: len(jsontext.encoded(value)) for key, value in holder.items()}
            measure = max if holder is conversation.state else sum
            while sizes and measure(sizes.values()) > _MAX_STATE_BYTES:
                key = max(sizes, key=sizes.__getitem__)
                del holder[key], sizes[key]
                cause = f"{quoted(key)} is too large for state; the rest is imported"
                self._report.skip(name, conversation.line, cause)


def _is_being_written(name: str, problem: Problem) -> bool:
    """Whether a log's last line is incomplete. A broken line 1 counts only in a .jsonl file."""
    return problem.unfinished and (problem.line > 1 or name.lower().endswith(".jsonl"))
