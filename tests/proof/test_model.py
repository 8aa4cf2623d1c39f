"""Generated operations give the same results on a store as on plain lists and dicts.

The rules are in support/machine.py. Here the store is also killed, compacted and restored.
"""

import itertools

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test
from support.clients import refused, said
from support.machine import NAMES, NOTES, WORDS, Machine
from support.model import Draft
from support.restoring import restore_in_place, restored

STEPS_TO_A_DISTURBANCE = 89
EVENTS = {
    *("created", "updated", "appended", "truncated", "state_changed", "forked", "deleted"),
    *("enqueued", "annotated", "redacted"),
}


class Disturbances:
    """Each starts processes, so they are too dear to be rules. The steps of all runs count."""

    def __init__(self, daemon_on, store_kind, backup):
        self._daemon_on, self._kind, self._backup = daemon_on, store_kind, backup
        self.all = [self.kill, self.compact, self.restore]
        if store_kind == "memory":
            self.all = [self.compact, self.restore_elsewhere]
        self._steps, self.count, self.events = itertools.count(1), 0, set()

    def __call__(self, machine):
        self.events.update(event.kind for event in machine.replica.events)
        if next(self._steps) % STEPS_TO_A_DISTURBANCE == 0:
            machine.check_watcher()
            self.all[self.count % len(self.all)](machine)
            self.count += 1
            machine.check_all_but_the_log()

    def kill(self, machine):
        # LMDB has a checkpoint only each second, so these are left to the write-ahead log.
        draft, was_empty = Draft(WORDS[0], "", {}, None), not machine.threads
        machine.create("a", [draft])
        which = list(machine.threads).index("a")
        machine.enqueue(which, [draft], [])
        machine.annotate(which, 0, NAMES[1], NOTES[0])
        machine.daemon.kill()
        machine.daemon.start()
        machine.check_watcher()
        machine.replay_the_log()
        if was_empty:  # Which rules may run must follow from Hypothesis's own choices alone.
            machine.delete(0, by_expiry=False)

    def compact(self, machine):
        machine.db.compact()
        machine.watch_anew()  # It expires the cursors from before a deletion.

    def restore(self, machine):
        machine.db.backup(self._backup)
        # The restore undoes these turns, though the reader has them in its cache.
        for id in machine.threads:
            machine.db.thread(id).append(said(WORDS[0]))
            machine.reader.thread(id).turns().all()
        restore_in_place(machine.daemon, self._backup, self._daemon_on(self._kind).flags)
        with refused("CURSOR_EXPIRED"):
            machine.replica.catch_up()
        machine.watch_anew()

    def restore_elsewhere(self, machine):
        """No daemon can start on a restored memory store, so its backup is read from LMDB."""
        machine.db.backup(self._backup)
        with restored(self._daemon_on("lmdb"), self._backup) as daemon:
            copy = Machine(daemon, self, machine.namespace)
            copy.threads, copy.artifacts = machine.threads, machine.artifacts
            copy.shared_state = machine.shared_state
            try:
                copy.check_all_but_the_log()
            finally:
                copy.teardown()


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_store_behaves_as_the_model(daemon_on, store_kind, request, tmp_path):
    soak = request.config.getoption("soak")
    disturbances = Disturbances(daemon_on, store_kind, tmp_path / "backup")
    with daemon_on(store_kind) as daemon:
        run_state_machine_as_test(
            lambda: Machine(daemon, disturbances),
            settings=settings(
                max_examples=100 if soak else 13,
                stateful_step_count=40,
                derandomize=not soak,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            ),
        )
        with daemon.connect() as db:
            assert list(db.verify()) == []
    assert disturbances.count >= len(disturbances.all)
    assert disturbances.events >= EVENTS
    assert "Traceback" not in daemon.log
