"""Stores and files as a release wrote them. Run it to make those of a new format version.

A specimen is never made again: it is the proof that old data still opens.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from datetime import timedelta
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from support import postgres
from support.clients import said
from support.conversations import PNG
from support.wal import daemon_without_timer

from threadd import Turn, v1
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.lmdb.reserve import RESERVE_FILE
from threadd.testing import Daemon

AGES = timedelta(days=50 * 365)
KEEP_THE_LOG = ["--log-retention", f"{AGES.days}d"]
NAMESPACES = ["default", "på norsk"]


def folder(version):
    return Path(__file__).with_name(f"format-{version}")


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
            "info": _json(info),
            "turns": [_json(turn) for turn in chat.turns()],
            "tree": [relative.id for relative in chat.tree()],
            "shared": chat.diff("leaf").shared,
        }
    seen["turn by id"] = [turn.seq for turn in owners["leaf"].turns(start="answer", end="answer")]
    for name, owner in owners.items():
        seen[name] = {
            "state": sorted(map(list, owner.state.read().items())),
            "records": [_json(record) for record in owner.records.scan()],
            "files": [[_json(a), owner.get_artifact(a.id).hex()] for a in owner.artifacts()],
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


def _json(view):
    return MessageToDict(
        view.proto, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _make(kind, store, scratch, out):
    expected, home = {}, scratch / f"{kind} home"
    home.mkdir()
    daemon = daemon_without_timer(home) if kind == "killed" else Daemon(home)
    daemon.flags = ["--store", store, *KEEP_THE_LOG]
    with daemon:
        for namespace in NAMESPACES:
            with daemon.connect(namespace=namespace) as db, db.watch() as watch:
                cursor = watch.cursor
                fill(db)
                seen = {"cursor": cursor, "log": logged(db, cursor), "contents": contents(db)}
                expected[namespace] = seen
        if kind == "killed":  # This leaves all the writes in the write-ahead log.
            daemon.kill()
        if kind == "lmdb":
            command = [sys.executable, "-m", "threadd", "--address", daemon.address]
            for arguments in (["backup", "backup"], ["export", "--all", "-o", "archive.jsonl"]):
                subprocess.run([*command, *arguments], cwd=out, check=True)
    (out / f"{kind}.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


def _anonymous(member):
    if Path(member.name).name == RESERVE_FILE:  # It is random filler, which a start makes again.
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    out = folder(FORMAT_VERSION)
    out.mkdir()
    with tempfile.TemporaryDirectory() as directory, postgres.Server() as server:
        scratch = Path(directory)
        for kind, engine in (("lmdb", "lmdb"), ("killed", "lmdb"), ("json", "json")):
            _make(kind, f"{engine}:{scratch / kind}", scratch, out)
            with tarfile.open(out / f"{kind}.tar.xz", "w:xz") as archive:
                archive.add(scratch / kind, ".", filter=_anonymous)
        _make("postgres", url := server.fresh_database(), scratch, out)
        dump = [postgres.programs() / "pg_dump", "--format=custom", "--no-owner", url]
        (out / "postgres.dump").write_bytes(subprocess.check_output(dump))


if __name__ == "__main__":
    main()
