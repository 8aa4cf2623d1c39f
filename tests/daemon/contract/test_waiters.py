"""The line of waiters for a lease."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import program, refused, stand_in_line

import threadd
from threadd import v1


@pytest.fixture
def held(db):
    with db.create("chat").lock(holder="first") as lease:
        yield lease


def confirm(db, line):
    return db.call(v1.RenewRequest(thread_id="chat", lease_token=next(line).lease.token)).lease


def unlock(db, lease):
    assert db.call(v1.UnlockRequest(thread_id="chat", lease_token=lease.token)).released


def holder(db):
    with refused("LOCKED") as failed:
        db.thread("chat").lock()
    return failed.value.metadata["holder"]


def test_waiters_are_served_in_order_and_no_one_jumps_the_line(db, held):
    lines = [stand_in_line(db, "chat", str(number)) for number in range(5)]
    held.release()
    for number, line in enumerate(lines):
        lease = confirm(db, line)
        assert (holder(db), lease.fence) == (str(number), held.fence + number + 1)
        assert lease.ttl.seconds == 30
        unlock(db, lease)
    assert not db.thread("chat").info().is_running


def test_a_free_lease_is_given_at_once(db):
    db.create("chat")
    assert confirm(db, stand_in_line(db, "chat", "only")).holder == "only"


def test_a_wait_of_no_time_takes_a_free_lease(db):
    db.create("chat")
    request = v1.WaitForLeaseRequest(thread_id="chat", holder="hasty", timeout={})
    assert db.stream(request).all()[-1].lease.holder == "hasty"
    with refused("LOCKED"):
        db.stream(request).all()


def test_a_lease_that_lapses_or_is_preempted_goes_on_to_the_line(db, held):
    line = stand_in_line(db, "chat", "patient")
    db.call(v1.LockRequest(thread_id="chat", preempt=True, ttl={"nanos": 50_000_000}))
    assert confirm(db, line).holder == "patient"


def test_a_wait_that_times_out_has_left_the_line_when_it_fails(db, held):
    request = v1.WaitForLeaseRequest(thread_id="chat", timeout={"nanos": 10_000_000})
    with refused("LOCKED") as failed:
        list(db.stream(request))
    assert failed.value.metadata["holder"] == "first"
    held.release()
    with db.thread("chat").lock() as lease:
        assert lease.fence == held.fence + 1


def test_a_waiter_that_is_killed_is_passed_over(db, held):
    source = """
        db = threadd.connect(sys.argv[1], namespace=sys.argv[2])
        line = db.stream(threadd.v1.WaitForLeaseRequest(thread_id="chat", holder="doomed"))
        print("in line")
        input()
    """
    with program(source, db.address, db.namespace) as doomed:
        assert doomed.stdout.readline() == "in line\n"
        line = stand_in_line(db, "chat", "next")
    held.release()
    confirm(db, line)
    assert holder(db) == "next"


@pytest.mark.slow
def test_a_frozen_waiter_loses_the_lease_but_not_its_place(db, held):
    frozen = db.stream(v1.WaitForLeaseRequest(thread_id="chat", holder="frozen"))
    place = next(frozen).resume_token
    second, third = (stand_in_line(db, "chat", name) for name in ("second", "third"))
    held.release()
    lease = confirm(db, second)
    with refused("LEASE_LOST"):
        confirm(db, frozen)
    frozen = stand_in_line(db, "chat", "frozen", resume_token=place)
    unlock(db, lease)
    unlock(db, confirm(db, frozen))
    assert confirm(db, third).holder == "third"


def test_a_waiter_that_gives_up_gets_locked(db, held):
    with pytest.raises(threadd.Locked, match="first"):
        db.thread("chat").lock(wait=0.05)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(db.thread("chat").lock, wait=True, holder="next")
        held.release()
        assert waiter.result().holder == holder(db) == "next"


def test_deleting_the_thread_ends_the_wait(db, held):
    line = stand_in_line(db, "chat", "late")
    db.thread("chat").delete(force=True)
    with refused("THREAD_NOT_FOUND"):
        next(line)


def test_a_made_up_place_is_refused(db, held):
    with refused("INVALID_INPUT", "resume_token"):
        stand_in_line(db, "chat", "cheat", resume_token="w.00.0")


@pytest.mark.slow
def test_the_line_outlives_a_crash_of_the_daemon(durable_daemon):
    with durable_daemon.connect() as db:
        held = db.create("chat").lock()
        lines = [stand_in_line(db, "chat", str(number)) for number in range(3)]
        durable_daemon.kill()
        durable_daemon.start()
        held.release()
        for number, line in enumerate(lines):
            assert next(line).resume_token
            lease = confirm(db, line)
            assert lease.holder == str(number)
            unlock(db, lease)


def test_a_call_that_ends_late_does_not_take_the_place_of_its_successor(db, held):
    stale = db.stream(v1.WaitForLeaseRequest(thread_id="chat", holder="first"))
    resumed = stand_in_line(db, "chat", "first", resume_token=next(stale).resume_token)
    stale.close()
    with stand_in_line(db, "chat", "second"):
        held.release()
        assert confirm(db, resumed).fence == held.fence + 1
