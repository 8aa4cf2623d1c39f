import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import program, said, texts, wait_until

import threadd


def test_only_the_handle_with_the_lease_writes(db):
    chat, other = db.create("a"), db.thread("a")
    with chat.lock(holder="bot") as lease:
        chat.append(said("mine"), said("popped"))
        chat.truncate(pop=1)
        with pytest.raises(threadd.Locked) as caught:
            other.append(said("theirs"))
        assert caught.value.metadata["holder"] == lease.holder == "bot"
        with pytest.raises(threadd.Locked):
            other.lock(wait=0.05)
    chat.append(said("free again"))
    assert texts(other.turns()) == ["mine", "free again"]
    assert (chat.lease, lease.lost) == (None, False)


def test_it_is_renewed_past_its_first_expiry(db):
    chat = db.create()
    with chat.lock(ttl=2) as lease:
        first = lease.expires_at
        wait_until(lambda: lease.expires_at > first + lease.proto.ttl.ToTimedelta())
        assert chat.append(said("still mine")).added == 1


def test_a_waiter_gets_it_next(db):
    lease = db.create("a").lock()
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(db.thread("a").lock, wait=True)
        lease.release()
        assert waiter.result().fence > lease.fence


def test_a_preempted_holder_is_told(db):
    chat, told = db.create("a"), threading.Event()
    with chat.lock(ttl=2, on_lost=told.set) as lease:
        db.thread("a").lock(preempt=True).release()
        assert told.wait(60)
        assert lease.lost
        with pytest.raises(threadd.LeaseLost):
            chat.append(said("late"))


def test_a_refused_write_reports_the_loss_at_once(db):
    chat, calls = db.create("a"), []
    with (
        chat.lock(ttl=600, on_lost=lambda: calls.append("lost")),
        db.thread("a").lock(preempt=True),
    ):
        for _ in range(2):
            with pytest.raises(threadd.LeaseLost):
                chat.append(said("late"))
    assert calls == ["lost"]


@pytest.mark.slow
def test_a_holder_paused_past_its_lease_is_fenced(db):
    source = """
        chat = threadd.connect(sys.argv[1], namespace=sys.argv[2]).thread("a")
        with chat.lock(ttl=1) as lease:
            print("locked"); input()
            try:
                chat.append({"role": "user", "content": "late"})
            except threadd.LeaseLost:
                print("lost", lease.lost)
    """
    chat = db.create("a")
    with program(source, db.address, db.namespace) as holder:
        assert holder.stdout.readline() == "locked\n"
        os.kill(holder.pid, signal.SIGSTOP)
        with chat.lock(wait=True):
            chat.append(said("successor"))
        os.kill(holder.pid, signal.SIGCONT)
        assert holder.communicate("\n")[0] == "lost True\n"
    assert texts(chat.turns()) == ["successor"], "FENCED"


@pytest.mark.slow
def test_a_lease_survives_a_crash_unless_the_daemon_stays_away(own_daemon):
    with own_daemon.connect() as db:
        chat = db.create()
        with chat.lock(ttl=600), db.create().lock(ttl=1) as short:
            own_daemon.kill()
            wait_until(lambda: short.lost)
            own_daemon.start()
            assert chat.append(said("still mine")).added == 1
            assert chat.info().is_running


def test_closing_the_client_releases_its_leases(daemon, db):
    with daemon.connect(namespace=db.namespace) as other:
        other.create("a").lock()
    assert not db.thread("a").info().is_running


def test_the_holder_may_delete(db):
    chat = db.create()
    with chat.lock() as lease:
        assert chat.delete()
    assert not lease.lost
