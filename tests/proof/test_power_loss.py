"""DURABLE across a power loss, on stores that are rebuilt from a real daemon's system calls."""

import copy
import multiprocessing
import random
import shutil
import signal
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
from support.clients import refused, said, texts, wait_until
from support.disk import Disk, read_files, write_files
from support.reopening import reopen
from support.syscalls import read_calls, traced_daemon

import threadd
from threadd import v1
from threadd.daemon.storage.lane import BULK_BYTES
from threadd.testing import Daemon

pytestmark = [pytest.mark.external, pytest.mark.slow]

SEED = 1
OUTCOMES_OF_A_CUT = 12
WAL, DATA = Path("wal"), Path("data.mdb")


class Script:
    """One client's writes, one at a time, and the threads that each leaves."""

    def __init__(self):
        self._chance = random.Random(SEED)
        self._threads = {}
        self.states = [{}]

    def create(self, db, id):
        with self._step(db):
            db.create(id, user=id)
            self._threads[id] = []

    def append(self, db, times):
        for _ in range(times):
            id = self._chance.choice(sorted(self._threads))
            sizes = self._chance.choices([10, 300, 3000], k=self._chance.randint(1, 3))
            added = [self._chance.randbytes(size).hex() for size in sizes]
            with self._step(db):
                db.thread(id, check=False).append(*map(said, added))
                self._threads[id] += added

    def put_large_record(self, db, id):
        """It is too large for the log, so it forces a checkpoint."""
        with self._step(db):
            db.thread(id, check=False).records.put("large", self._chance.randbytes(1_100_000))

    def create_with_huge_records(self, db, id):
        """A worker commits it."""
        values = [self._chance.randbytes(BULK_BYTES // 2) for _ in range(2)]
        puts = [{"put": {"key": value[:8], "value": value}} for value in values]
        records = {"scope": {"thread_id": id}, "changes": puts}
        writes = [{"create": {"id": id}}, {"write_records": records}]
        with self._step(db):
            db.call(v1.BatchRequest(writes=writes, atomic=True))
            self._threads[id] = []

    def erase(self, db, id):
        with self._step(db):
            db.erase(id)
            del self._threads[id]

    @contextmanager
    def _step(self, db):
        """The refusal marks the recording: the send before it acknowledged the write."""
        yield
        with refused("THREAD_NOT_FOUND"):
            db.thread(marker(len(self.states)))
        self.states.append(copy.deepcopy(self._threads))


def marker(step):
    return f"after step {step:04}"


@dataclass
class Recording:
    first_files: dict
    last_files: dict
    calls: list
    states: list

    def cuts(self, calls=None, start=0):
        """At each moment that matters: its name, the disk, and the states that it may hold."""
        calls = calls or self.calls
        disk, done = Disk(self.first_files), 0
        acknowledgements = acknowledgements_in(calls)
        assert len(acknowledgements) == len(self.states) - 1
        for index, call in enumerate(calls):
            done += index in acknowledgements
            # Between two syncs the possible outcomes only grow, so the last moment has them all.
            if index >= start and (call.kind == "sync" or index in acknowledgements):
                moment = f"before call {index}, a {call.kind} of {call.path}, after step {done}"
                yield moment, disk, self.states[done : done + 2]
            disk.apply(call)
        yield "at the end", disk, self.states[-1:]


def is_record(call):
    return (call.kind, call.path) == ("write", WAL) and any(call.data[:8])


def last_write(calls):
    return next(call for call in reversed(calls) if call.kind == "write")


def acknowledgements_in(calls):
    found = set()
    sends = [index for index, call in enumerate(calls) if call.kind == "send"]
    for earlier, index in pairwise(sends):
        if marker(len(found) + 1).encode() in calls[index].data:
            found.add(earlier)
    return found


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two lives of a daemon. The first ends in a kill, so the second begins with a recovery."""
    home, trace = tmp_path_factory.mktemp("recorded"), tmp_path_factory.mktemp("trace") / "calls"
    with Daemon(home) as daemon:
        store, script = home / "store", Script()
    first_files = read_files(store)
    with traced_daemon(home, trace, signal.SIGKILL), daemon.connect() as db:
        for id in ("ann", "bob", "cy"):
            script.create(db, id)
        script.append(db, 12)
        script.put_large_record(db, "bob")
        script.append(db, 8)
        db.thread("ann").put_artifact(b"a file" * 1000)
        before = (store / DATA).stat().st_mtime_ns
        script.append(db, 1)
        wait_until(lambda: (store / DATA).stat().st_mtime_ns != before)  # the timer's checkpoint
        script.erase(db, "bob")
        script.append(db, 8)
    with traced_daemon(home, trace, signal.SIGTERM), daemon.connect() as db:
        script.append(db, 6)
        assert db.verify() == []
        script.append(db, 6)
        script.erase(db, "cy")
        db.compact()
        script.create(db, "di")
        script.append(db, 8)
        script.create_with_huge_records(db, "ed")
        script.append(db, 1)
    calls = read_calls(trace, store)
    trace.unlink()
    return Recording(first_files, read_files(store), calls, script.states)


def check_cuts(cuts, store):
    """The store is opened in another process, because a damaged page may crash its reader."""
    chance = random.Random(SEED)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for moment, disk, allowed in cuts:
            tried = []
            for files in (disk.after_cut(chance) for _ in range(OUTCOMES_OF_A_CUT)):
                if files in tried:
                    continue
                tried.append(files)
                write_files(store, files)
                try:
                    threads, problems = process.submit(reopen, store).result()
                except (threadd.Error, BrokenProcessPool) as error:
                    raise AssertionError(f"DURABLE: a cut {moment}: {error}") from error
                is_whole = threads in allowed
                assert is_whole, f"DURABLE: a cut {moment} loses or tears a write"
                assert not problems, f"DURABLE: a cut {moment} leaves {problems}"
                shutil.rmtree(store)


def test_the_recording_is_complete_and_crosses_checkpoints(recording):
    *_, (_, disk, _) = recording.cuts()
    is_complete = disk.after_cut() == recording.last_files
    assert is_complete, "the daemon changed its files by a call that was not recorded"
    records = filter(is_record, recording.calls)
    assert sum(record.offset == 0 for record in records) >= 6, "the log is reused too seldom"
    kinds = Counter((call.kind, call.target or call.path) for call in recording.calls)
    assert (kinds["rename", DATA], kinds["remove", WAL]) == (1, 2)


def test_no_cut_loses_an_acknowledged_write(recording, tmp_path):
    check_cuts(recording.cuts(), tmp_path / "store")


def test_a_daemon_starts_after_a_cut_and_verify_passes(recording, tmp_path):
    chance = random.Random(SEED)
    chosen = chance.sample(range(sum(1 for _ in recording.cuts())), 6)
    for number, (moment, disk, allowed) in enumerate(recording.cuts()):
        if number in chosen:
            write_files(tmp_path / str(number) / "store", disk.after_cut(chance))
            with Daemon(tmp_path / str(number)) as daemon, daemon.connect() as db:
                threads = {info.id: texts(db.thread(info.id).turns()) for info in db.list()}
                assert threads in allowed, f"DURABLE: a cut {moment}"
                assert db.verify() == []


SYNCS = {
    "the log": lambda call: call.path == WAL,
    "LMDB's pages": lambda call: call.path == DATA and not call.last_write_only,
    "LMDB's root": lambda call: call.path == DATA and call.last_write_only,
    "the compacted copy": lambda call: call.path == "compacting" / DATA,
    "the directory": lambda call: call.path == Path(),
    "an artifact": lambda call: call.path.is_relative_to("artifacts"),
}


@pytest.mark.parametrize("of", SYNCS)
def test_the_check_fails_without_the_syncs(recording, of, tmp_path):
    calls = recording.calls.copy()
    dropped = [index for index, call in enumerate(calls) if call.kind == "sync" and SYNCS[of](call)]
    if of == "the log":
        # The sync of its zeros stays, or the log would merely be refused as short.
        dropped = [index for index in dropped if is_record(last_write(calls[:index]))]
    for index in reversed(dropped):
        del calls[index]
    with pytest.raises(AssertionError, match="DURABLE"):
        check_cuts(recording.cuts(calls, start=dropped[0]), tmp_path / "store")
