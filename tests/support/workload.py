"""Clients that keep a store busy while a test breaks things, and note all that they see."""

import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial

from support.clients import wait_until
from support.guarantees import Enqueued, Fork, History, Search, Seen, Stored, Write

import threadd
from threadd import v1

SHARED = ["shared 1", "shared 2", "shared 3"]
LEASED = "leased"
INBOX = "inbox"
_LAST = "the end"
_PATIENCE_SECONDS = 240


class Workload:
    """Runs inside its `with` block. After it, `history` is ready for `guarantees.check_all`.

    `connect` takes the options of `threadd.connect`, and is called once for each client.
    """

    def __init__(self, connect, writers=8, seed=0):
        self.history = History()
        self._connect = partial(
            connect,
            namespace=uuid.uuid4().hex,
            timeout=_PATIENCE_SECONDS,
            retry_for=_PATIENCE_SECONDS,
        )
        self._roles = [self._write] * writers + [self._lease] * 2 + [self._fork, self._search]
        self._roles += [self._enqueue, self._accept] * 2
        self._random = random.Random(seed)
        self._stop = threading.Event()

    def __enter__(self):
        with ExitStack() as stack:
            self._pool = stack.enter_context(ThreadPoolExecutor(len(self._roles) + 1))
            self._db = stack.enter_context(self._connect())
            watch = stack.enter_context(self._connect()).watch()
            self._start = watch.cursor
            for id in (*SHARED, LEASED, INBOX):
                self._db.create(id)
            clients = [stack.enter_context(self._connect()) for _ in self._roles]
            self._watcher = self._pool.submit(_events_to_the_end, watch)
            self._workers = [
                self._pool.submit(self._repeat, role, db, random.Random(self._random.random()))
                for role, db in zip(self._roles, clients, strict=True)
            ]
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        with self._cleanup:
            if not failure:
                self._finish()

    def progress(self, writes=20):
        """Wait until so many more writes were acknowledged."""
        goal = len(self.history.writes) + writes
        wait_until(lambda: self._reached(goal), _PATIENCE_SECONDS)

    def _reached(self, goal):
        for task in (*self._workers, self._watcher):
            if task.done():
                task.result()
        return len(self.history.writes) >= goal

    def _finish(self):
        for worker in self._workers:
            worker.result()
        db, history = self._db, self.history
        with db.thread(INBOX).lock(wait=True) as lease:
            db.call(v1.AcceptRequest(thread_id=INBOX, lease_token=lease.token))
        db.create(_LAST)
        history.watched = self._watcher.result(_PATIENCE_SECONDS)
        history.replayed = _events_to_the_end(db.watch(cursor=self._start))
        for info in db.list():
            turns = db.thread(info.id, check=False).turns(view="native")
            history.threads[info.id] = [Stored(turn.seq, turn.native) for turn in turns]

    def _repeat(self, role, db, chance):
        # At least once, so that no checker is left with nothing to check.
        role(db, chance)
        while not self._stop.wait(0.01):
            role(db, chance)

    def _write(self, db, chance):
        """Append a few turns at once. Some appends must fail; some are sent again later."""
        payloads = [_payload(chance) for _ in range(chance.randint(1, 3))]
        request = _append(chance.choice(SHARED), payloads)
        if chance.random() < 0.1:
            request.turns.add(role="user").replaces.last = 2**60
            [outcome] = db.batch([request])
            assert outcome.reason == "OUT_OF_RANGE"
            self.history.refused += payloads
            return
        seqs, again = list(db.call(request).seqs), None
        if chance.random() < 0.2:
            self._stop.wait(chance.random() / 5)
            again = list(db.call(request).seqs)
        self.history.writes.append(Write(request.thread_id, payloads, seqs, again))

    def _lease(self, db, chance):
        """Take a short lease, at times by force, and write until it is lost."""
        ttl, preempt = timedelta(milliseconds=150), chance.random() < 0.1
        try:
            lease = db.call(v1.LockRequest(thread_id=LEASED, ttl=ttl, preempt=preempt)).lease
        except threadd.Locked:
            return
        while True:
            payloads = [_payload(chance)]
            try:
                seqs = list(db.call(_append(LEASED, payloads, lease.token)).seqs)
            except threadd.LeaseLost:
                self.history.refused += payloads
                return
            self.history.writes.append(Write(LEASED, payloads, seqs, fence=lease.fence))
            self._stop.wait(chance.random() / 10)

    def _enqueue(self, db, chance):
        payloads, sent = [_payload(chance) for _ in range(chance.randint(1, 3))], time.monotonic()
        db.thread(INBOX, check=False).enqueue(*payloads)
        self.history.enqueued.append(Enqueued(INBOX, payloads, sent, time.monotonic()))
        self._stop.wait(chance.random() / 10)

    def _accept(self, db, chance):
        """Wait in line for a short lease, which a crash often makes lapse."""
        chat = db.thread(INBOX, check=False)
        with suppress(threadd.LeaseLost), chat.lock(wait=True, ttl=0.5):
            chat.accept()
            self._stop.wait(chance.random() / 10)

    def _fork(self, db, chance):
        """Fork a fork, and then rewrite and delete the one in the middle."""
        source = db.thread(chance.choice(SHARED))
        at = chance.randint(0, min(source.info().turn_count, 30))
        middle, own = source.fork(at), [_payload(chance), _payload(chance)]
        middle.append(own[0])
        fork = middle.fork()
        middle.append(_payload(chance), keep=0)
        fork.append(own[1])
        middle.delete()
        self.history.forks.append(Fork(fork.id, source.id, at, own))
        self._stop.wait(0.1)

    def _search(self, db, chance):
        """Look for a word, and fetch a file, just after writing and just after deleting them."""
        chat, word = db.create(), f"w{chance.getrandbits(64)}"
        artifact = chat.put_artifact(word.encode())
        chat.append({"role": "user", "content": word})
        assert chat.get_artifact(artifact.id) == word.encode(), "DURABLE: an artifact changed"
        for expected in ({chat.id}, set()):
            found = _found(db, word)
            self.history.searches.append(Search(word, expected, found))
            chat.delete()


def _found(db, word):
    """A search that breaks once it has begun does not resume, so its caller asks again."""
    while True:
        hits = db.search(word)
        with suppress(threadd.Unavailable):
            return {hit.thread.id for hit in hits}


def _payload(chance):
    """Unique, and written as no JSON library would write it again."""
    padding = "pad " * chance.choice([0, 0, 20, 2000])
    text = f"{chance.getrandbits(96):x} \\u00e9\\/ {padding}"
    return f'{{ "content":"{text}",\r\n"role" : "user", "n": 1.10 }}'.encode()


def _append(thread_id, payloads, lease_token=""):
    return v1.AppendRequest(
        request_id=uuid.uuid4().hex,
        thread_id=thread_id,
        turns=[v1.Turn(native=v1.Native(format="openai-chat", data=data)) for data in payloads],
        lease_token=lease_token,
    )


def _events_to_the_end(watch):
    seen = []
    with watch:
        for event in watch:
            if event.thread_id == _LAST:
                break
            detail = ()
            if event.appended:
                detail = (event.appended.range.first, event.appended.range.last)
            elif event.lease_changed:
                detail = (event.lease_changed.change, event.lease_changed.fence)
            seen.append(Seen(event.thread_id, event.kind, detail))
    return seen
