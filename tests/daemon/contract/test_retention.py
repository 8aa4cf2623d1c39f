"""Expiry and Erase."""

import pytest
from support.clients import refused, said, texts, thread_of, wait_until

from threadd import v1


def ids(db):
    return {info.id for info in db.list()}


def test_a_thread_expires_and_its_fork_without_a_ttl_stays_whole(db):
    chat = thread_of(db, "hello", id="brief")
    fork = chat.fork(id="fork")
    with chat.watch(timeout=60) as events:
        chat.update(ttl=0.05)
        assert [event.deleted for event in events][-1] == v1.Deleted(expired=True)
    assert (ids(db), texts(fork.turns())) == ({"fork"}, ["hello"])


def test_a_held_lease_keeps_a_thread_past_its_ttl(db):
    chat = db.create("running")
    with chat.lock(ttl=1):
        chat.update(ttl=0.05)
        db.create("idle", ttl=0.1)
        wait_until(lambda: "idle" not in ids(db))
        assert ids(db) == {"running"}
    wait_until(lambda: not ids(db))


@pytest.mark.slow
def test_putting_artifacts_keeps_a_thread_past_its_ttl(db):
    busy = db.create("busy", ttl=3)
    db.create("idle", ttl=3)
    wait_until(lambda: busy.put_artifact(b"again") and "idle" not in ids(db))
    assert ids(db) == {"busy"}


def test_a_ttl_that_was_cleared_or_set_to_zero_does_not_fire(db):
    for id, change in [("cleared", {"clear_ttl": True}), ("zero", {"fields": {"ttl": {}}})]:
        create = v1.CreateRequest(id=id, fields={"ttl": {"nanos": 50_000_000}})
        db.batch([create, v1.UpdateRequest(thread_id=id, **change)], atomic=True)
    db.create("marker", ttl=0.1)
    wait_until(lambda: "marker" not in ids(db))
    assert ids(db) == {"cleared", "zero"}


@pytest.mark.slow
def test_the_daemons_default_spares_threads_with_a_ttl_of_their_own(daemon_on, store_kind):
    with daemon_on(store_kind, "--default-ttl", "1s") as daemon, daemon.connect() as db:
        db.create("for good", ttl=0)
        db.create("for an hour", ttl=3600)
        db.create("by default")
        wait_until(lambda: "by default" not in ids(db))
        assert ids(db) == {"for good", "for an hour"}


def test_erase_deletes_all_that_is_the_users_and_nothing_else(db):
    codes = {}
    for app, user in [("a", "mia"), ("b", "mia"), ("a", "noah")]:
        chat = db.create(f"{app} {user}", app=app, user=user, state={"user:k": 1, "app:k": 2})
        chat.append(said("luggage"))
        codes[chat.id] = db.user(user, app=app).put_artifact(chat.id.encode()).short_code
        db.user(user, app=app).records.put(b"k", b"v")
    db.thread("a mia").lock()

    assert db.erase("mia", app="b") == v1.EraseResponse(
        threads=1, state_keys=1, artifacts=1, records=1
    )
    assert ids(db) == {"a mia", "a noah"}
    assert db.erase("mia").threads == 1

    assert ids(db) == {hit.thread.id for hit in db.search("luggage")} == {"a noah"}
    assert dict(db.create(app="a", user="mia").state) == {"app:k": 2}
    assert db.user("mia", app="a").records.get(b"k") is None
    with refused("ARTIFACT_NOT_FOUND"):
        db.get_artifact(short_code=codes["a mia"])
    assert db.get_artifact(short_code=codes["a noah"]) == b"a noah"


def test_erase_needs_a_user_to_be_named(db):
    db.create("nobody's")
    with refused("INVALID_INPUT", "user"):
        db.call(v1.EraseRequest())
    assert ids(db) == {"nobody's"}
