"""Adds to the workload clients that use many features on the same threads, and takes backups."""

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from support.clients import said, texts, wait_until
from support.model import Draft, Thread, check_thread
from support.workload import INBOX, Workload

import threadd

_PATIENCE_SECONDS = 240


class Backup(NamedTuple):
    """A file, and what had been acknowledged before its backup began."""

    path: Path
    writes: list
    enqueued: list
    stories: list


class Story:
    """One client takes a thread and its fork through each feature, and keeps a model of them.

    No one else writes to them, so after each call both must equal the model, whatever crashed.
    """

    def __init__(self, db, reader, chance):
        self._db, self._reader = db, reader
        name = f"{chance.getrandbits(64)}"
        self.word, self.cut, self.secret = (f"{kind}{name}" for kind in ("word", "cut", "secret"))
        self.source, self.fork = f"source {name}", f"fork {name}"
        self.threads = {self.source: Thread()}

    def tell(self, recalls=True):
        chat, secret, note = self._db.create(self.source), self.secret, f"pin {self.secret}"
        for text in (f"{self.word} {secret}", self.cut):
            chat.append(said(text))
            self.threads[chat.id].append([_draft(text)], {})
        for seq, name in enumerate((self.word, self.cut), 1):
            self._annotate(chat, seq, name, note)

        fork = chat.fork(1, id=self.fork)
        self.threads[fork.id] = self.threads[chat.id].forked(1, ())
        waiting = [f"again {secret}", "thanks"]
        fork.enqueue(*map(said, waiting))
        self.threads[fork.id].enqueue(map(_draft, waiting))
        self._check_threads(self._reader)

        chat.truncate(pop=1)
        self.threads[chat.id] = self.threads[chat.id].truncated(1, rewind=False)
        self._check_threads(self._reader)
        if recalls:
            assert _recalled(self._db, secret) == [(chat.id, 1)], "FRESH: a turn is not recalled"

        # A crash may come between any two of its steps, and then the client starts it again.
        fork.redact(secret)
        for thread in self.threads.values():
            for content in thread.contents() + thread.inbox:
                content.redact([secret])
            thread.redact_copies([secret])
        self._check_threads(self._reader)

        self.threads[fork.id].accept({})
        expected = [turn.draft.text for turn in self.threads[fork.id].turns[1:]]
        assert texts(fork.accept()) == expected, "DELIVERED: Accept gave other turns"
        self._annotate(fork, 1, "rating", 1)

        chat.update(ttl=0.001)
        del self.threads[chat.id]
        wait_until(lambda: self._annotated(self._db, self.word) == [fork.id], _PATIENCE_SECONDS)
        self._check_threads(self._reader)
        if recalls:
            self._check_recall(self._reader)

    def check(self, db):
        """The end of the story, which no later write changes."""
        self._check_threads(db)
        assert self._annotated(db, self.word) == [self.fork], "the annotation's index is wrong"
        self._check_recall(db)

    def _check_recall(self, db):
        assert _recalled(db, self.word) == [(self.fork, 1)], "FRESH: a turn is not recalled"
        gone = _recalled(db, f"{self.secret} or {self.cut}")
        assert gone == [], f"FRESH: what was redacted or truncated is recalled in {gone}"

    def check_log(self, watched):
        """A retried call is logged once. A Redact logs each of its steps, so they are left out."""
        for id, expected in [
            (self.source, "created appended appended annotated annotated forked truncated"),
            (self.fork, "created enqueued appended annotated"),
        ]:
            kinds = [seen.kind for seen in watched if seen.thread == id]
            assert "redacted" in kinds, f"GAPLESS: no redaction of {id} was seen"
            expected += " updated deleted" * (id == self.source)
            found = [kind for kind in kinds if kind != "redacted"]
            assert found == expected.split(), f"GAPLESS: {id} was seen as {found}"

    def _annotate(self, chat, seq, name, value):
        chat.annotate(seq, name, value)
        self.threads[chat.id].annotate(seq, {name: value})
        self._check_threads(self._reader)

    def _annotated(self, db, name):
        listing = db.list(annotated=[name])
        ids = [info.id for info in listing]
        assert not listing.damaged, "the annotation's index names a thread that is gone"
        return ids

    def _check_threads(self, db):
        for id, thread in self.threads.items():
            check_thread(db.thread(id, check=False), thread)
        holders = {
            id
            for id, thread in self.threads.items()
            if any(self.cut in turn.annotations for turn in thread.turns)
        }
        assert set(self._annotated(db, self.cut)) == holders, "the annotation's index is wrong"


class StoryWorkload(Workload):
    """Its `stories` are those that were told to their end."""

    def __init__(self, connect, seed):
        super().__init__(connect, seed=seed)
        self.stories = []
        # It never writes, so only the daemon can tell it that its cache is stale.
        self._reader = self._connect()
        # Recall waits for the index after each start, so one client leaves it out, to redact soon.
        self._roles += [partial(self._tell, recalls=each) for each in (True, True, False)]

    def __exit__(self, *failure):
        with self._reader:
            super().__exit__(*failure)

    def wait_for(self, condition):
        """A client that fails ends the wait, with its own error."""
        wait_until(lambda: self._reached(0) and condition(), _PATIENCE_SECONDS)

    def back_up(self, path):
        history = self.history
        backup = Backup(path, list(history.writes), list(history.enqueued), list(self.stories))
        self._db.backup(path)
        return backup

    def check_stories(self, db):
        for story in self.stories:
            story.check(db)
            story.check_log(self.history.watched)

    def check_restored(self, db, backup):
        """The restored store has all that came before the backup, and nothing that never was."""
        assert all(backup), "the backup came too early to show anything"
        problems = db.verify()
        assert problems == [], f"the restored store is damaged: {problems}"
        held = {}
        for id in {write.thread for write in backup.writes} | {INBOX}:
            turns = held[id] = [turn.native for turn in db.thread(id).turns(view="native")]
            assert turns == self.history.payloads(id)[: len(turns)], f"ORDERED: {id} is no prefix"
        for write in backup.writes:
            found = held[write.thread][write.seqs[0] - 1 : write.seqs[-1]]
            assert found == write.payloads, f"DURABLE: the backup lacks {write}"
        copies = Counter(held[INBOX] + [turn.native for turn in db.thread(INBOX).inbox()])
        for each in backup.enqueued:
            counts = {copies[payload] for payload in each.payloads}
            assert counts == {1}, f"DELIVERED: the backup has {each} {counts} times"
        for story in backup.stories:
            story.check(db)

    @property
    def namespace(self):
        return self._db.namespace

    def _tell(self, db, chance, recalls):
        story = Story(db, self._reader, chance)
        story.tell(recalls)
        self.stories.append(story)
        self._stop.wait(0.2)

    def _finish(self):
        super()._finish()
        # The other checkers are for threads that only grow.
        for story in self.stories:
            del self.history.threads[story.fork]


def _draft(text):
    return Draft(text, "", {}, None)


def _recalled(db, question):
    def ask():
        return [(each.thread.id, each.seq) for each in db.recall(question, role="user")]

    return _again_if_broken(ask)


def _again_if_broken(call, attempts=50):
    """A Recall that breaks once it has begun does not resume, so its caller asks again."""
    for _ in range(attempts):
        with suppress(threadd.Unavailable):
            return call()
    return call()
