"""Fills a namespace and reads it back, with only what the first release's client has.

So any release can run it: `python -m release.portable fill|show`, aimed by THREADD_ADDR.
"""

import json
import sys
from datetime import timedelta

from google.protobuf.json_format import MessageToDict
from support.clients import said
from support.conversations import PNG

import threadd
from threadd import Turn, v1

AGES = timedelta(days=50 * 365)
NAMESPACES = ["default", "på norsk"]


def fill(db):
    fields = {"app": "desk", "user": "ann", "tags": ["urgent"], "metadata": {"channel": "7"}}
    chat = db.create("chat", cwd="/coast", ttl=AGES, state={"step": 0, "runner_id": "r"}, **fields)
    picture = v1.Media(artifact_id=chat.put_artifact(PNG, name="dot.png").id)
    chat.append(b'{ "role":"user", "content":"Where do puffins nest?", "n": 1.10 }')
    chat.state.update({f"key {n}": n for n in range(20)} | {"long": "x" * 300, "user:n": 2**70})
    chat.append(
        Turn.new(role="event", text="noted"),
        Turn.new(
            role="assistant",
            text="In burrows.",
            parts=[v1.Part(image=picture)],
            id="answer",
            usage={"input_tokens": 9, "output_cost": 0.25},
            state_delta={"step": 1},
        ),
    )
    chat.records.put("checkpoint", b"\0opaque" * 30, ttl=AGES)
    middle = chat.fork(id="middle", with_records=True)
    for depth in range(4):  # enough segments for a skip pointer
        middle.append(said(f"kept {depth}"), said("popped"))
        middle.truncate(pop=1)
    middle.fork(id="leaf", title="Razorbills").append(Turn.new(said("In short"), replaces=(1, 4)))
    middle.delete()
    chat.fork(1, id="early")
    db.call(v1.LockRequest(thread_id=db.create("leased").id, holder="bot", ttl=AGES))
    db.user("ann", app="desk").put_artifact(b"notes", name="notes.txt")
    db.app("desk").records.put("setting", b"on")
    db.state["motto"] = "onward"


def contents(db):
    """All that `fill` left, as JSON."""
    seen = {"found": [hit.thread.id for hit in db.search("burrows OR razorbills")]}
    seen["by pair"] = db.get_by("channel", "7").id
    owners = {"user": db.user("ann", app="desk"), "app": db.app("desk"), "namespace": db}
    seen["threads"] = {}
    for info in db.list(sort="created"):
        owners[info.id] = chat = db.thread(info.id)
        seen["threads"][info.id] = {
            "info": as_json(info),
            "turns": [as_json(turn) for turn in chat.turns()],
            "tree": [relative.id for relative in chat.tree()],
            "shared": chat.diff("leaf").shared,
        }
    seen["turn by id"] = [turn.seq for turn in owners["leaf"].turns(start="answer", end="answer")]
    for name, owner in owners.items():
        seen[name] = {
            "state": sorted(map(list, owner.state.read().items())),
            "records": [as_json(record) for record in owner.records.scan()],
            "files": [[as_json(a), owner.get_artifact(a.id).hex()] for a in owner.artifacts()],
        }
    return seen


def logged(db, cursor):
    """The events up to the last write of `fill`."""
    seen = []
    with db.watch(cursor=cursor, timeout=60) as events:
        while not seen or seen[-1] != ["state_changed", ""]:
            event = next(events)
            seen.append([event.kind, event.thread_id])
    return seen


def as_json(view):
    return message_as_json(view.proto)


def message_as_json(message):
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def assert_holds(actual, expected, ignored=(), at="the store"):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for key in expected.keys() - set(ignored):
            assert_holds(actual[key], expected[key], ignored, f"{at}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), at
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_holds(*pair, ignored, f"{at}/{index}")
    else:
        assert actual == expected, at


def main(action):
    seen = {}
    for namespace in NAMESPACES:
        with threadd.connect(namespace=namespace) as db:
            if action == "fill":
                with db.watch() as watch:
                    seen[namespace] = {"cursor": watch.cursor}
                fill(db)
                seen[namespace]["log"] = logged(db, seen[namespace]["cursor"])
            else:
                seen[namespace] = contents(db)
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1])
