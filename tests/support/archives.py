"""Namespaces with a tangled past, and all that ordinary calls can show of one."""

import random
from collections import Counter
from datetime import timedelta
from itertools import combinations

from support.images import picture
from support.importing import threads, turns
from support.turns import file, turn

from threadd import v1
from threadd.apps.exporter import Exporter


def archive_of(db, path, thread_ids=None):
    path.write_bytes(b"".join(Exporter(db, print).archive(thread_ids)))
    return path


def tangle(db, seed, steps=60):
    """Random writes of every kind, with forks, truncations and deletions among them."""
    rng = random.Random(seed)
    live = {}
    for step in range(steps):
        free_id = rng.choice([id for id in "abcdefgh" if id not in live] or [f"n{step}"])
        if not live or rng.random() < 0.04:
            fields = {"app": "desk", "user": rng.choice(["", "ann"]), "metadata": {"n": str(step)}}
            chat = db.create(free_id, usage=v1.Usage(input_cost=0.5), **fields)
            live[chat.id] = chat
            continue
        chat = live[rng.choice(list(live))]
        point = rng.randint(0, chat.info().turn_count)
        key = rng.choice(["x", "y", "runner_id", "user:x", "app:x"])
        owner = rng.choice([chat, chat, db, db.app(key), db.user(key, app="desk")])
        match rng.choice("aaaaffftdssrpueenn"):
            case "a":
                parts = [f"word{step}"]
                if rng.random() < 0.3:
                    put = chat.put_artifact(f"named by turn {step}".encode())
                    parts.append(file(artifact_id=put.id))
                spent = v1.Usage(input_tokens=step + 1, context_window=step)
                chat.append(
                    turn("user", *parts, id=f"t{step}", state_delta={key: str(step)}),
                    turn("assistant", "reply", usage=spent, replaces=v1.Range()),
                )
                if len(parts) > 1:
                    chat.release_artifact(put.id)
            case "f":
                at, dropped = rng.choice([point, None]), rng.choice([[], ["y"]])
                fork = chat.fork(at, id=free_id, drop_keys=dropped, with_records=True)
                live[fork.id] = fork
            case "t":
                chat.truncate(keep=point, rewind_state=rng.random() < 0.5)
            case "d":
                live.pop(chat.id).delete()
            case "s":
                chat.state.update({key: step}) if rng.random() < 0.7 else chat.state.delete(key)
                owner.state["own"] = step
            case "r":
                owner.records.put(key, bytes([step]), ttl=rng.choice([None, timedelta(days=1)]))
            case "p":
                data = rng.choice([b"", b"text", picture()])
                owner.put_artifact(data, name=key, tool_call_id="c", opaque=rng.random() < 0.3)
            case "e":
                if rng.random() < 0.3:
                    chat.accept()
                put = chat.put_artifact(f"enqueued at {step}".encode())
                chat.enqueue(turn("user", "again"), turn("user", "again"))
                chat.enqueue(turn("user", file(artifact_id=put.id), id=f"e{step}"))
                chat.release_artifact(put.id)
            case "n" if point:
                chat.annotate(point, key, step)
            case "u":
                chat.update(title=f"t{step}", tags=[key], ttl=timedelta(days=1), archived=True)


def portrait(db):
    """Uids, heads and versions are left out, since an import gives new ones."""
    held = threads(db)
    keys = ["x", "y", "runner_id", "user:x", "app:x"]
    shared = [db, db.app("desk"), db.user("", app="desk"), db.user("ann", app="desk")]
    shared += [*map(db.app, keys), *(db.user(key, app="desk") for key in keys)]
    spent = Counter()
    for page in db.stream(v1.UsageRequest()):
        for each in page.spendings:
            spent[each.thread_id, each.time.seconds] += each.usage.input_tokens
            spent[each.thread_id] += each.usage.input_cost
    return {
        "threads": {id: _thread(db, thread) for id, thread in held.items()},
        "shared turns": {
            pair: db.thread(pair[0]).diff(pair[1]).shared for pair in combinations(sorted(held), 2)
        },
        "scopes": [_owned(scope) for scope in shared],
        "spent": spent,
        "waiting": sorted(info.id for info in db.list(waiting=True)),
        "annotated": [sorted(info.id for info in db.list(annotated=[key])) for key in keys],
        "found": {hit.thread.id: sorted(t.seq for t in hit.turns) for hit in _search(db)},
    }


def _search(db):
    return db.search("word*", limit=0, turns_per_hit=100)


def _thread(db, thread):
    chat, history = db.thread(thread.id), turns(db, thread.id)
    tree = [(each.id, each.thread is None, _bare(each.proto.lineage)) for each in chat.tree()]
    named = [part.file.artifact_id for turn in history for part in turn.parts]
    at_each_point = []
    for at in range(len(history) + 1):
        fork = chat.fork(at)
        at_each_point.append((fork.state.read(), [each.proto for each in fork.artifacts()]))
        fork.delete()
    files = [chat.get_artifact(id) for id in named if id]
    thread.lineage.CopyFrom(_bare(thread.lineage))
    return _bare(thread), history, tree, at_each_point, files, chat.inbox(), _owned(chat)


def _owned(owner):
    return (
        owner.state.read(),
        [record.proto for record in owner.records.scan()],
        [(each.proto, owner.get_artifact(each.id)) for each in owner.artifacts()],
    )


def _bare(message):
    changed = ("uid", "source_uid", "root_uid", "head", "version")
    return type(message)(**{f.name: v for f, v in message.ListFields() if f.name not in changed})
