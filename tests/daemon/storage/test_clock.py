"""Leases, ttls and erasure keep their meaning when the system's clock is set back."""

import time

import pytest
from support import postgres
from support.clients import refused, thread_of, wait_until
from support.daemons import patched
from support.erased import check_erased, new_secret

from threadd import v1
from threadd.daemon.storage.clock import Clock

SECOND, DAY = 10**9, 24 * 3600

_DAEMON_CLOCK = """
import pathlib, time
true_ns, behind = time.time_ns, pathlib.Path({!r})
time.time_ns = lambda: true_ns() - (120 * 10**9 if behind.exists() else 0)
time.time = lambda: time.time_ns() / 1e9
"""
_DATABASE_CLOCK = """
    create table behind (seconds int);
    create function clock_timestamp() returns timestamptz language sql as
        'select pg_catalog.clock_timestamp() - count(*) * ''120 s''::interval from public.behind';
    do $$ begin
        execute format('alter database %I set search_path = public,pg_catalog', current_database());
    end $$;
"""


@pytest.fixture
def shifting(daemon_on, store_kind, tmp_path):
    """A daemon, and a function that sets its clock and its database's back by two minutes."""
    behind = tmp_path / "behind"
    daemon = patched(daemon_on(store_kind), tmp_path, _DAEMON_CLOCK.format(str(behind)))
    url = daemon.flags[1] if store_kind == "postgres" else None

    def set_back():
        behind.touch()
        if url:
            postgres.sql(url, "insert into behind values (120)")

    if url:
        postgres.sql(url, _DATABASE_CLOCK)
    with daemon:
        yield daemon, set_back


@pytest.mark.slow
def test_a_lease_lapses_and_a_thread_expires(shifting):
    daemon, set_back = shifting
    with daemon.connect() as db:
        locked, _ = db.create("locked"), db.create("brief", ttl=1)
        lease = db.call(v1.LockRequest(thread_id="locked", ttl={"seconds": 1})).lease
        set_back()
        wait_until(lambda: [chat.id for chat in db.list()] == ["locked"], timeout=30)
        wait_until(lambda: not locked.info().is_running, timeout=30)
        with refused("LEASE_LOST"):
            db.call(v1.RenewRequest(thread_id="locked", lease_token=lease.token))


@pytest.mark.slow
@pytest.mark.parametrize("store_kind", ["lmdb", "json"])
@pytest.mark.parametrize("end", [None, "stop", "kill"])
def test_what_is_erased_is_gone(shifting, end):
    (daemon, set_back), secret = shifting, new_secret()
    with daemon.connect() as db:
        created = thread_of(db, secret, title=secret, user="mia").info().created_at
        if end:
            getattr(daemon, end)()
        set_back()
        if end:
            daemon.start()
        assert db.create().info().created_at > created
        db.erase(user="mia")
        db.compact()
    check_erased([secret], daemon.home)


@pytest.fixture
def system(monkeypatch):
    """Both of the system's clocks, in seconds."""
    clocks = {"time_ns": 10 * DAY, "monotonic_ns": 0}
    for name in clocks:
        monkeypatch.setattr(time, name, lambda name=name: clocks[name] * SECOND)
    return clocks


def test_the_clock_runs_a_little_slow_until_the_systems_has_caught_up(system):
    clock = Clock()
    start = clock.now()
    system["time_ns"] -= 120
    readings = []
    for seconds in (100, 2000, 900):
        system.update({name: value + seconds for name, value in system.items()})
        readings.append((clock.now() - start) // SECOND)
    assert readings == [95, 1995, 3000 - 120]


def test_the_clock_leaves_a_time_that_was_days_ahead(system):
    clock = Clock()
    clock.reach(12 * DAY * SECOND)
    assert clock.now() == 10 * DAY * SECOND < clock.now()
