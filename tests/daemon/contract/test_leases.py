"""The rules of leases, through raw requests, which no client renews."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support.clients import refused, said, texts, thread_of, wait_until

import threadd
from threadd import v1

BRIEF = timedelta(milliseconds=50)


def lock(db, **fields):
    return db.call(v1.LockRequest(thread_id="chat", **fields)).lease


def fenced_requests(token):
    fields = {"thread_id": "chat", "lease_token": token}
    return [
        v1.PublishRequest(draft_id="d", **fields),
        v1.TruncateRequest(pop=1, **fields),
        v1.AppendRequest(turns=[v1.Turn(role="user")], **fields),
        v1.DeleteRequest(**fields),
    ]


@pytest.fixture
def chat(db):
    return thread_of(db, "one", id="chat")


def test_a_second_lock_names_the_holder_and_the_expiry(db, chat):
    lease = lock(db, holder="bot")
    assert lease.ttl.seconds == 30
    assert chat.info().is_running
    assert [info.is_running for info in db.list()] == [True]
    with refused("LOCKED", "'bot'") as failed:
        lock(db)
    assert failed.value.metadata == {"holder": "bot", "expires_at": lease.expires_at.ToJsonString()}


def test_only_the_holder_changes_the_history(db, chat):
    token = lock(db).token
    for wrong, reason in [("", "LOCKED"), ("guess", "LEASE_LOST")]:
        for request in fenced_requests(wrong):
            with refused(reason):
                db.call(request)
    assert texts(chat.turns()) == ["one"], "FENCED"
    assert [db.call(request) for request in fenced_requests(token)][-1].existed


def test_fields_state_forks_and_force_need_no_lease(db, chat):
    lock(db)
    chat.update(metadata={"k": "v"})
    chat.state["k"] = 1
    assert chat.fork().append(said("free")).added == 1
    assert chat.delete(force=True)


@pytest.mark.parametrize("how", ["lapsed", "preempted", "released", "recreated"])
def test_an_ended_lease_is_refused_even_with_no_one_else_holding(db, chat, how):
    old = lock(db, ttl=BRIEF if how == "lapsed" else None)
    if how == "lapsed":
        wait_until(lambda: not chat.info().is_running)
    elif how == "preempted":
        with chat.lock(preempt=True) as new:
            assert new.fence > old.fence
    elif how == "released":
        assert db.call(v1.UnlockRequest(thread_id="chat", lease_token=old.token)).released
    else:
        chat.delete(force=True)
        thread_of(db, "one", id="chat")
    renew = v1.RenewRequest(thread_id="chat", lease_token=old.token)
    for request in [renew, *fenced_requests(old.token)]:
        with refused("LEASE_LOST"):
            db.call(request)
    lock(db)
    assert not db.call(v1.UnlockRequest(thread_id="chat", lease_token=old.token)).released
    assert (texts(chat.turns()), chat.info().is_running) == (["one"], True), "FENCED"


def test_renewing_moves_the_expiry(db, chat):
    lease = lock(db)
    renewed = db.call(v1.RenewRequest(thread_id="chat", lease_token=lease.token)).lease
    assert renewed.expires_at.ToNanoseconds() > lease.expires_at.ToNanoseconds()
    assert (renewed.token, renewed.fence) == (lease.token, lease.fence)


def test_one_of_many_racers_wins(db, chat):
    def attempt(_):
        try:
            return lock(db)
        except threadd.Locked:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(lease is not None for lease in pool.map(attempt, range(16))) == 1


def test_watchers_hear_of_a_lapse_without_any_further_write(db, chat):
    with chat.watch(timeout=60) as events:
        lock(db, holder="dead", ttl=BRIEF)
        changes = [next(events).lease_changed for _ in range(2)]
    assert [(c.change, c.holder) for c in changes] == [("acquired", "dead"), ("lapsed", "dead")]


@pytest.mark.parametrize("seconds", [0, -1])
def test_a_lease_needs_some_time(db, chat, seconds):
    with refused("INVALID_INPUT", "ttl"):
        lock(db, ttl=timedelta(seconds=seconds))
