"""Daemons die, the database restarts, and its standby takes over."""

import contextlib
import itertools
import signal
from contextlib import ExitStack

import pytest
from support.clients import refused, said, texts, thread_of, wait_until
from support.guarantees import check_all
from support.postgres import Server, programs
from support.postgres_pooler import PgBouncer
from support.redis_server import RedisServer
from support.workload import Workload

import threadd
from threadd.testing import Daemon

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(programs() is None, reason="PostgreSQL's server is not installed"),
]


def die_at(daemon, point):
    daemon.env["THREADD_DIE_AT"] = point
    # It may reach the point before it is seen to serve.
    with contextlib.suppress(threadd.Unavailable):
        daemon.start()
    del daemon.env["THREADD_DIE_AT"]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("setup", ["plain", "with roles, a pooler, a bucket and Redis"])
def test_the_guarantees_hold_across_a_fleets_faults(request, setup):
    with Server() as primary, Server(primary) as standby, ExitStack() as stack:
        primary.make_standbys_synchronous()
        url = primary.fresh_database(standby)
        flags, env, roles, pooler = ["--store", url], {}, [[], [], []], None
        if setup != "plain":
            s3, redis = request.getfixturevalue("s3_server"), stack.enter_context(RedisServer())
            pooler, env = stack.enter_context(PgBouncer(primary, daemons=3)), s3.env
            bucket = f"s3://{s3.fresh_bucket()}"
            flags = [*pooler.flags(url), "--bucket", bucket, "--redis", redis.url]
            roles = [["--no-index"], *[["--search-listen", "127.0.0.1:0"]] * 2]
        daemons = [stack.enter_context(Daemon(flags=flags + role, env=env)) for role in roles]
        addresses, turn = [daemon.address for daemon in daemons], itertools.cycle(range(3))

        def connect(**options):
            first = next(turn)
            return threadd.connect(addresses[first:] + addresses[:first], **options)

        with Workload(connect) as workload:
            workload.progress(60)
            primary.crash()
            primary.start()
            workload.progress(60)
            if pooler:
                pooler.kill()
                redis.kill()
                pooler.start()
                workload.progress(40)
                redis.start()

            # Clients stay where they failed over to. So the next to die gets the first one's.
            daemons[0].kill()
            die_at(daemons[0], "after_commit:5")
            workload.progress(40)
            daemons[1].kill()
            die_at(daemons[1], "before_commit:5")
            workload.progress(40)
            daemons[2].kill()
            daemons[2].start()
            for daemon in daemons[:2]:
                assert daemon.wait() == -signal.SIGKILL
                daemon.start()
            workload.progress(40)

            primary.wait_for_standby()
            primary.crash()
            standby.promote()
            if pooler:
                pooler.lead_to(standby)
            workload.progress(60)

        history = workload.history
        check_all(history)
        assert all([history.refused, history.forks, history.searches, history.watched])
        assert any(write.fence for write in history.writes)
        with connect() as db:
            wait_until(lambda: not db.stats().freeing)
            assert list(db.verify()) == []
        for daemon in daemons:
            assert "Traceback" not in daemon.log, daemon.log
        print(f"{len(history.writes)} acknowledged appends")


def test_a_database_that_is_down_and_comes_back_without_its_last_commits():
    with Server() as primary, Server(primary) as standby:
        primary.make_standbys_synchronous()
        with (
            Daemon(flags=["--store", primary.fresh_database(standby)]) as daemon,
            daemon.connect(retry_for=0) as db,
        ):
            chat = thread_of(db, "kept", title="original")
            good = chat.turns().cursor
            primary.sql("alter system reset synchronous_standby_names")
            primary.sql("select pg_reload_conf()")
            standby.stop()
            chat.append(said("lost"))
            chat.update(title="another")
            bad = chat.turns().cursor
            assert db.search("lost").all()

            primary.crash()
            for call in (chat.info, lambda: chat.append(said("never")), lambda: db.search("kept")):
                with refused("UNAVAILABLE", "database"):
                    call()

            standby.start()
            standby.promote()
            assert db.search("original").all()
            for word in ("new", "newer"):
                chat.append(said(word))
            with refused("CURSOR_EXPIRED"):
                next(chat.watch(cursor=bad, timeout=60))
            with chat.watch(cursor=good, timeout=60) as watch:
                assert texts(next(watch).turns + next(watch).turns) == ["new", "newer"]
            assert [len(db.search(word).all()) for word in ("lost", "new")] == [0, 1]
            assert "Traceback" not in daemon.log
