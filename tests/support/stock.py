"""A namespace with something of every kind in it, and all that a client can see of one."""

from datetime import timedelta

from support.turns import file, turn

from threadd import v1

HOUR = timedelta(hours=1)
REPORT = bytes(range(256)) * 5000  # more than one page of a stream


def stock(db):
    fields = {"app": "desk", "user": "ann", "tags": ["urgent"], "metadata": {"channel": "7"}}
    chat = db.create("chat", title="Puffins", ttl=HOUR, state={"step": 1}, **fields)
    report = chat.put_artifact(REPORT, name="report.bin")
    chat.append(turn("user", "Where do puffins nest?", id="q1"), turn("event", "noted"))
    chat.state.update(
        {f"key{n}": n for n in range(40)} | {"long": "x" * 300, "user:language": "nb"}
    )
    chat.append(turn("assistant", "In burrows.", file(artifact_id=report.id), id="a1"))
    chat.records.put("checkpoint", b"opaque" * 100, ttl=HOUR)
    if db.stats().format_version > 1:
        chat.enqueue(turn("user", "And terns?", file(artifact_id=report.id), id="q2"))
        for seq in (1, 3):
            chat.annotate(seq, "rating", 1)

    middle = chat.fork(id="middle")
    for depth in range(4):  # enough runs of turns for a skip pointer
        middle.append(turn("user", f"kept {depth}"), turn("user", "popped"))
        middle.truncate(pop=1)
    summary = turn("user", "And razorbills?", replaces=v1.Range(first=4, last=5))
    middle.fork(id="leaf").append(summary)
    middle.delete()

    db.create("empty")
    db.call(v1.LockRequest(thread_id="empty", holder="someone", ttl=HOUR))
    db.user("ann", app="desk").put_artifact(b"", name="nothing.txt")
    db.app("desk").records.put("setting", b"on")
    db.state["motto"] = "onward"


def contents(db):
    scopes = {"user": db.user("ann", app="desk"), "app": db.app("desk"), "namespace": db}
    seen = {}
    for info in db.list():
        scopes[info.id] = chat = db.thread(info.id)
        inbox = chat.inbox() if info.inbox_count else []
        seen[info.id, "history"] = info, chat.turns().all(), inbox, chat.lineage()
    for name, scope in scopes.items():
        files = [(found, scope.get_artifact(found.id)) for found in scope.artifacts()]
        seen[name] = dict(scope.state), scope.records.scan().all(), files
    seen["search"] = sorted(hit.thread.id for hit in db.search("puffins"))
    return seen
