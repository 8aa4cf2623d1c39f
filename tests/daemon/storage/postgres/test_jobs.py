"""The background jobs run on one daemon, and another takes over."""

from contextlib import ExitStack

import pytest
from support.clients import thread_of, wait_until
from support.daemons import paused

from threadd.testing import Daemon

LEADS, YIELDS = "now runs the fleet's background jobs", "took over the background jobs"


def check_jobs_run(daemon):
    """A timer deletes a thread, and the collector frees its turns."""
    with daemon.connect() as db, db.watch(timeout=60) as watch:
        thread_of(db, "brief").update(ttl=0.01)
        assert any(event.kind == "deleted" for event in watch)
        wait_until(lambda: not db.stats().freeing)


@pytest.mark.slow
def test_another_daemon_takes_over_from_one_that_freezes_dies_or_stops(postgres_server):
    flags = ["--store", postgres_server.fresh_database()]
    with ExitStack() as stack:
        first = stack.enter_context(Daemon(flags=flags))
        wait_until(lambda: LEADS in first.log)
        second = stack.enter_context(Daemon(flags=flags))
        check_jobs_run(second)
        assert LEADS not in second.log

        with paused(first):
            check_jobs_run(second)
        wait_until(lambda: YIELDS in first.log)
        assert [daemon.log.count(LEADS) for daemon in (first, second)] == [1, 1]

        second.kill()
        check_jobs_run(first)
        second.start()
        first.stop()
        check_jobs_run(second)
        assert [daemon.log.count(LEADS) for daemon in (first, second)] == [2, 2]
        assert "Traceback" not in first.log + second.log
