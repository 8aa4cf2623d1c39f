"""Which calls restart a thread's ttl, and which also end an archive's right to update it."""

from support.damage import in_store
from support.stock import HOUR
from support.turns import turn

from threadd import v1
from threadd.daemon.core import threads

FIRST = turn("user", "hello", id="first", seq=1)
RECORD = v1.ArchivedRecord(record=v1.Record(key=b"k", value=b"v", version=1))


def scope(chat):
    return v1.Scope(thread_id=chat.id)


def lease(db, chat):
    return db.call(v1.LockRequest(thread_id=chat.id, ttl=HOUR)).lease.token


# Each gets the client, the thread, and the token of the thread's lease.
NEW_CONTENT = {
    "append": lambda db, chat, token: db.call(
        v1.AppendRequest(thread_id=chat.id, lease_token=token, turns=[turn("user", "more")])
    ),
    "update": lambda db, chat, token: chat.update(title="new"),
    "state": lambda db, chat, token: chat.state.set("k", 1),
    "user state": lambda db, chat, token: chat.state.set("user:k", 1),
    "record": lambda db, chat, token: chat.records.put("k", b"v"),
    "enqueue": lambda db, chat, token: chat.enqueue(turn("user", "more")),
    "annotate": lambda db, chat, token: chat.annotate(1, "rating", 1),
}
NO_NEW_CONTENT = {
    "put artifact": lambda db, chat, token: chat.put_artifact(b"file"),
    "release artifact": lambda db, chat, token: db.call(
        v1.ReleaseArtifactRequest(scope=scope(chat), id="0" * 32)
    ),
    "lock": lambda db, chat, token: db.call(v1.LockRequest(thread_id=chat.id, preempt=True)),
    "renew": lambda db, chat, token: db.call(v1.RenewRequest(thread_id=chat.id, lease_token=token)),
    "unlock": lambda db, chat, token: db.call(
        v1.UnlockRequest(thread_id=chat.id, lease_token=token)
    ),
    "load": lambda db, chat, token: db.call(
        v1.LoadRequest(scope=scope(chat), entries=[v1.Entry(record=RECORD)])
    ),
    "same turn": lambda db, chat, token: db.call(
        v1.AppendRequest(thread_id=chat.id, lease_token=token, turns=[FIRST])
    ),
    "pop none": lambda db, chat, token: db.call(
        v1.TruncateRequest(thread_id=chat.id, lease_token=token, pop=0)
    ),
    "accept none": lambda db, chat, token: db.call(
        v1.AcceptRequest(thread_id=chat.id, lease_token=token)
    ),
    "same fields": lambda db, chat, token: db.call(v1.UpdateRequest(thread_id=chat.id)),
    "absent state": lambda db, chat, token: db.call(
        v1.SetStateRequest(scope=scope(chat), delete_keys=["absent"])
    ),
    "absent record": lambda db, chat, token: chat.records.delete("absent"),
}
LOOKUPS = {
    "exist_ok": lambda db, chat, token: db.call(v1.CreateRequest(id=chat.id, exist_ok=True)),
    "get by": lambda db, chat, token: db.call(
        v1.GetByRequest(key="is", value=chat.id, create=True)
    ),
    "fork": lambda db, chat, token: chat.fork(),
    "read": lambda db, chat, token: chat.turns().all(),
}


def test_every_write_restarts_the_ttl_and_no_lookup_does(durable_daemon):
    calls = NEW_CONTENT | NO_NEW_CONTENT | LOOKUPS
    with durable_daemon.connect() as db:
        tokens = {}
        for name in calls:
            info = v1.Thread(id=name, uid="0" * 32, ttl=HOUR, metadata={"is": name})
            entry = v1.Entry(turn=v1.ArchivedTurn(turn=FIRST))
            db.call(v1.LoadRequest(thread=v1.ArchivedThread(thread=info), entries=[entry]))
            tokens[name] = lease(db, db.thread(name))
        began = db.call(v1.CreateRequest()).thread.created_at.ToNanoseconds()
        for name, call in calls.items():
            call(db, db.thread(name), tokens[name])
    durable_daemon.stop()

    rows = in_store(durable_daemon, lambda txn: [threads.load(txn, "default", id) for id in calls])
    assert {row.info.id for row in rows if row.touched < began} == set(LOOKUPS)
    assert {row.info.id for row in rows if row.loaded != row.touched} == set(NEW_CONTENT)
