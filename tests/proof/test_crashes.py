"""A real daemon is killed, again and again, under retrying writers and a watcher."""

import contextlib
import random
import signal
import time

import pytest
from support.clients import wait_until
from support.guarantees import check_all
from support.workload import Workload

import threadd
from threadd.testing import Daemon

KILLS_IN_A_ROUND = 25
SOAK_KILLS = 1000
# None is a kill from outside, at a random moment.
POINTS = [
    *(None, "before_commit", None, "after_commit"),
    *("before_checkpoint", "after_checkpoint", None, "while_freeing", "before_unlink"),
]
# The point is passed up to so many times. A start's first checkpoint is that of its recovery.
MOST_PASSES = {
    "before_commit": 40,
    "after_commit": 40,
    "before_checkpoint": 2,
    "after_checkpoint": 2,
}


def pytest_generate_tests(metafunc):
    rounds = SOAK_KILLS // KILLS_IN_A_ROUND if metafunc.config.getoption("soak") else 1
    metafunc.parametrize("round", range(rounds))


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("victim")) as daemon:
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
    assert daemon.wait() == -signal.SIGKILL, daemon.log


@pytest.mark.slow
def test_the_guarantees_hold_across_kills(victim, round):
    chance = random.Random(round)
    with Workload(victim.connect, seed=round) as workload:
        for kill in range(KILLS_IN_A_ROUND):
            crash(victim, workload, POINTS[kill % len(POINTS)], chance)
        victim.start()
        workload.progress()
    history = workload.history
    check_all(history)
    assert all(
        [history.refused, history.enqueued, history.forks, history.searches, history.watched]
    )
    assert any(write.fence for write in history.writes)
    with victim.connect() as db:
        wait_until(lambda: not db.stats().freeing)
        assert list(db.verify()) == []
    assert "Traceback" not in victim.log
    print(f"{KILLS_IN_A_ROUND} kills, {len(history.writes)} acknowledged appends")
