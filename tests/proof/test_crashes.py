"""A real daemon is killed, again and again, under retrying clients and a watcher."""

import contextlib
import itertools
import random
import signal
import time

import pytest
from support.clients import wait_until
from support.guarantees import check_all
from support.restoring import restored
from support.stores import DURABLE_STORES
from support.stories import StoryWorkload

import threadd

KILLS_IN_A_ROUND = {"lmdb": 25, "json": 13, "postgres": 12}
SOAK_KILLS = 1000
# None is a kill from outside, at a random moment.
ON_EVERY_STORE = [
    *(None, "before_commit", "while_redacting", "after_commit"),
    *(None, "while_freeing", "while_redacting", "before_unlink"),
]
POINTS = {
    "lmdb": [*ON_EVERY_STORE, "before_checkpoint", "after_checkpoint", None],
    "json": [*ON_EVERY_STORE, "before_checkpoint", "after_checkpoint", "before_mirror"],
    "postgres": ON_EVERY_STORE,
}
# The point is passed up to so many times. A start's first checkpoint is that of its recovery.
MOST_PASSES = {
    "before_commit": 40,
    "after_commit": 40,
    "before_checkpoint": 2,
    "after_checkpoint": 2,
    "while_redacting": 5,
    "before_mirror": 5,
}


def pytest_generate_tests(metafunc):
    soak = metafunc.config.getoption("soak")
    metafunc.parametrize(
        "round", range(SOAK_KILLS // sum(KILLS_IN_A_ROUND.values()) if soak else 1)
    )


@pytest.fixture(scope="module", params=DURABLE_STORES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def victim(daemon_on, kind):
    with daemon_on(kind) as daemon:
        yield daemon


def crash(daemon, workload, point, chance):
    if point is None:
        daemon.start()
        workload.progress()
        time.sleep(chance.random() / 10)
        daemon.kill()
    else:
        passes = chance.randint(1, MOST_PASSES.get(point, 1))
        daemon.env["THREADD_DIE_AT"] = f"{point}:{passes}"
        # It may reach the point before it is seen to serve.
        with contextlib.suppress(threadd.Unavailable):
            daemon.start()
        del daemon.env["THREADD_DIE_AT"]
        workload.wait_for(lambda: not daemon.running)
    assert daemon.wait() == -signal.SIGKILL, daemon.log


def crash_in_a_backup(daemon, workload, path):
    """Take a backup, and kill the daemon in a second one, which must not spoil the file."""
    daemon.start()
    workload.wait_for(lambda: workload.stories)
    backup = workload.back_up(path)
    with daemon.connect(retry_for=0) as db, contextlib.suppress(threadd.Unavailable):
        db.backup(path, on_progress=lambda _: daemon.kill())
    daemon.kill()  # A quick backup may report no progress.
    assert daemon.wait() == -signal.SIGKILL, daemon.log
    return backup


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_guarantees_hold_across_kills(victim, kind, round, daemon_on, tmp_path):
    chance, kills = random.Random(round), KILLS_IN_A_ROUND[kind]
    points = itertools.cycle(POINTS[kind])
    with StoryWorkload(victim.connect, seed=round) as workload:
        for kill in range(kills):
            if kill == kills * 2 // 3:
                backup = crash_in_a_backup(victim, workload, tmp_path / "backup")
            else:
                crash(victim, workload, next(points), chance)
        victim.start()
        workload.progress()
    history = workload.history
    check_all(history)
    assert all(
        [history.refused, history.enqueued, history.forks, history.searches, history.watched]
    )
    assert any(write.fence for write in history.writes)
    with victim.connect(namespace=workload.namespace) as db:
        workload.check_stories(db)
        wait_until(lambda: not db.stats().freeing)
        assert list(db.verify()) == []
    with (
        restored(daemon_on(kind), backup.path) as copy,
        copy.connect(namespace=workload.namespace) as db,
    ):
        workload.check_restored(db, backup)
    assert "Traceback" not in victim.log + copy.log
    print(f"{kills} kills, {len(history.writes)} appends, {len(workload.stories)} stories")
