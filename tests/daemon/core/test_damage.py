"""A damaged row costs its own thread or state key, and nothing else."""

import re
import shutil
from functools import partial

import pytest
from support.clients import refused, said, texts, thread_of, wait_until
from support.damage import flipped, in_store, spoil
from support.erased import check_erased, new_secret
from support.stock import HOUR, REPORT, stock
from support.turns import file, turn

import threadd
from threadd import v1
from threadd.daemon.core import integrity
from threadd.daemon.storage import keys
from threadd.daemon.storage.rows_pb2 import ThreadRow


@pytest.fixture
def db(durable_daemon):
    with durable_daemon.connect() as client:
        yield client
    assert "Traceback" not in durable_daemon.log, durable_daemon.log


def row_key(db, id):
    return keys.thread(bytes.fromhex(db.thread(id).info().uid))


def flip(bit):
    return partial(flipped, bit=bit)


def garble(value):
    return b"\xff" * len(value)


def spoil_every_row(daemon, table, change):
    daemon.stop()
    found = in_store(daemon, lambda txn: [table + rest for rest, _ in txn.scan(table)])
    spoil(daemon, dict.fromkeys(found, change))


def spoil_the_row(daemon, table, change):
    def work(txn):
        [(rest, value)] = txn.scan(table)
        txn.put(table + rest, change(value))

    daemon.stop()
    in_store(daemon, work)
    daemon.start()


def listed(db, **request):
    pages = db.stream(v1.ListRequest(**request)).all()
    ids = sorted(thread.id for page in pages for thread in page.threads)
    return ids, sum(page.damaged for page in pages)


def dumped(db, **request):
    pages = db.stream(v1.DumpRequest(**request)).all()
    return [entry for page in pages for entry in page.entries], sum(p.damaged for p in pages)


def remove(db, name):
    return db.call(v1.DeleteRequest(thread_id=name, force=True)).existed


def is_sound(db):
    wait_until(lambda: not db.stats().freeing)
    return db.verify() == []


def test_every_flipped_bit_of_a_key_or_a_row_is_noticed():
    key = keys.thread(bytes(range(16)))
    row = ThreadRow(info=v1.Thread(id="chat", title="Puffins"), uid=key[1:], namespace="default")
    value = integrity.seal(key, row.SerializeToString())
    assert integrity.unseal(ThreadRow, key, value) == row
    pairs = [(key, flipped(value, bit)) for bit in range(8 * len(value))]
    pairs += [(flipped(key, bit), value) for bit in range(8 * len(key))]
    for pair in (*pairs, (key, b""), (key, value[:-1])):
        with refused("DAMAGED"):
            integrity.unseal(ThreadRow, *pair)


@pytest.mark.slow
def test_the_other_threads_are_served_wherever_the_bit_is(durable_daemon, db):
    fields = {"tags": ["all"], "cwd": "/work", "user": "ann", "ttl": HOUR}
    spent = turn("user", "puffins", usage={"input_tokens": 1})
    bad = [f"bad {number}" for number in range(60)]
    for id in (*bad, "good"):
        db.create(id, title="Puffins", state={"n": id}, **fields).append(spent)
    # The stride reaches every part of a row, and every bit of a byte.
    spoil(durable_daemon, {row_key(db, id): flip(45 * n) for n, id in enumerate(bad)})

    for id in bad:
        with refused("DAMAGED", f"thread {id!r} is damaged"):
            db.thread(id).append(said("more"))
    with refused("DAMAGED", "force"):
        db.thread(bad[0]).delete()
    for wanted in ({}, {"tags": ["all"]}):
        for sort in v1.Sort.values():
            assert listed(db, filter=wanted, sort=sort, with_total=True) == (["good"], len(bad))
    assert db.stream(v1.ListRequest(with_cwds=True)).all()[0].cwds == ["/work"]
    [usage] = db.stream(v1.UsageRequest())
    assert ([each.thread_id for each in usage.spendings], usage.damaged) == (["good"], len(bad))
    entries, damaged = dumped(db, all=True)
    assert ([e.thread.thread.id for e in entries if e.HasField("thread")], damaged) == (
        ["good"],
        60,
    )
    with refused("DAMAGED", bad[0]):
        dumped(db, thread_ids=["good", bad[0]])
    stats = db.stats()
    assert stats.threads == 1
    assert all(any(f"thread {id!r} is damaged" in text for text in stats.warnings) for id in bad)
    found = sorted((p.kind, p.namespace, *p.thread_ids) for p in db.verify())
    assert found == [("corrupt", "default", id) for id in sorted(bad)]

    db.compact()  # It rebuilds the search index.
    assert [hit.thread.id for hit in db.search("puffins")] == ["good"]
    assert [hit.thread.id for hit in db.search("puffins", tags=["all"])] == ["good"]
    for left, id in enumerate(reversed(bad[:3]), 1):
        assert remove(db, id)
        assert len(db.verify()) == len(bad) - left
    assert db.erase("ann").threads == len(bad) - 3 + 1
    assert (listed(db), db.stats().warnings, is_sound(db)) == (([], 0), [], True)


@pytest.mark.slow
@pytest.mark.parametrize("change", [flip(400), garble, lambda _: None], ids=["bit", "all", "lost"])
def test_a_damaged_thread_is_removed_without_a_trace(durable_daemon, db, change):
    stock(db)
    secrets = [new_secret() for _ in range(5)]
    title, text, value, record, content = secrets
    chat = db.thread("leaf").fork(id="doomed", title=title, ttl=HOUR)
    chat.append(turn("user", text, id="own"))
    chat.state["own"] = value * 10
    chat.records.put("key", record.encode(), ttl=HOUR)
    chat.put_artifact(content.encode(), name="file")
    db.call(v1.LockRequest(thread_id="doomed", ttl=HOUR))
    fingerprint, before = chat.info().fingerprint, texts(db.thread("leaf").turns())
    spoil(durable_daemon, {row_key(db, "doomed"): change})

    with refused("DAMAGED", "doomed"):
        chat.info()
    assert listed(db) == (["chat", "empty", "leaf"], 1)
    assert dumped(db, all=True)[1] == 1
    advice = " ".join(problem.message for problem in db.verify())
    assert re.findall(r"rm --force (\w+)", advice) == [fingerprint]
    assert not remove(db, db.thread("leaf").info().fingerprint), "a sound thread needs its id"
    with db.watch(timeout=60) as events:
        assert remove(db, fingerprint)
        event = next(events)
    assert (event.kind, event.thread_id) == ("deleted", "doomed")
    assert is_sound(db)
    assert texts(db.thread("leaf").turns()) == before
    db.compact()
    check_erased(secrets, durable_daemon.home)
    assert db.create("doomed").turns().all() == []


@pytest.mark.slow
def test_the_family_of_a_damaged_thread_stays_whole(durable_daemon, db):
    root = thread_of(db, "one", id="root", state={"k": "v"})
    middle = root.fork(id="middle")
    middle.append(said("puffins"))
    leaf = middle.fork(id="leaf")
    spoil(durable_daemon, {row_key(db, "middle"): garble})

    for _ in ("while it is damaged", "once it is removed"):
        assert (texts(leaf.turns()), leaf.state["k"]) == (["one", "puffins"], "v")
        assert [each.id for each in leaf.lineage()] == ["middle", "root"]
        assert [each.id for each in root.tree()] == ["root", "middle", "leaf"]
        assert [hit.thread.id for hit in db.search("puffins")] == ["leaf"]
        header = dumped(db, thread_ids=["leaf"])[0][0].thread
        assert [each.id for each in header.ancestors] == ["middle", "root"]
        remove(db, "middle")
    assert is_sound(db)
    leaf.delete()
    assert [each.id for each in root.tree()] == ["root"]
    assert is_sound(db)


@pytest.mark.slow
def test_erase_takes_only_the_damaged_threads_that_are_the_users(durable_daemon, db):
    owners = [(user, app) for user in ("mia", "") for app in ("a", "b", "")]
    for user, app in owners:
        db.create(f"{user}/{app}", user=user, app=app, state={"k": "the same"})
    spoil(durable_daemon, {row_key(db, f"{user}/{app}"): flip(300) for user, app in owners})

    for user, app in [("mia", "a"), ("", ""), ("mia", "")]:
        assert db.call(v1.EraseRequest(user=user, app=app)).threads == 1
    assert sorted(p.thread_ids[0] for p in db.verify()) == ["/a", "/b", "mia/b"]
    assert [db.call(v1.CountUserRequest(user=user)).threads for user in ("", "mia")] == [2, 1]
    for user, damaged in (("mia", 1), ("leo", 0)):
        dump = db.dump_user(user)
        assert (dump.all(), dump.damaged) == ([], damaged)
    nameless = db.call(v1.EraseRequest(user=""))
    assert (nameless.threads, db.erase("mia").threads, is_sound(db)) == (2, 1, True)


@pytest.mark.slow
def test_a_damaged_uid_in_an_entry_or_in_a_key_can_be_removed(durable_daemon, db):
    for id in ("entry", "key"):
        thread_of(db, "hello", id=id, state={"k": id})
    key = row_key(db, "key")
    moved = flipped(key, 100)
    durable_daemon.stop()
    in_store(durable_daemon, lambda txn: txn.put(moved, txn.get(key)))
    entry = keys.thread_id("default", keys.digest("entry"))
    spoil(durable_daemon, {entry: flip(100), key: lambda _: None})

    assert [remove(db, "entry"), remove(db, "key")] == [True, True]
    assert (listed(db), is_sound(db)) == (([], 0), True)


@pytest.mark.slow
def test_expiry_passes_over_a_damaged_thread(durable_daemon, db):
    def expire_at_once(txn):
        for purpose in (keys.EXPIRY_TIMER, keys.LEASE_TIMER):
            txn.put(keys.timer(1, key[1:], purpose), b"")

    key = row_key(db, db.create("bad").id)
    durable_daemon.stop()
    in_store(durable_daemon, expire_at_once)
    durable_daemon.flags += ["--default-ttl", "1s"]
    spoil(durable_daemon, {key: flip(200)})
    db.create("own ttl", ttl=0.1)
    db.create("default ttl")
    wait_until(lambda: listed(db) == ([], 1))


@pytest.mark.slow
def test_damaged_shared_state_can_be_set_deleted_and_erased(durable_daemon, db):
    names = [f"key {number}" for number in range(42)]
    mia, owner = db.user("mia", app="a"), keys.user_owner("default", "mia", "a")
    mia.state.update(dict.fromkeys(names, 1) | {"good": 2})
    db.user("noah", app="a").state["only"] = 1
    chat = db.create(user="mia", app="a")
    changes = {keys.shared_state(owner, name): flip(7 * n) for n, name in enumerate(names)}
    changes[keys.shared_state(owner, names[-1])] = garble
    changes[keys.shared_state(keys.user_owner("default", "noah", "a"), "only")] = garble
    spoil(durable_daemon, changes)

    for name in names:
        with refused("DAMAGED", name):
            mia.state[name]
    assert chat.state["user:good"] == 2
    entries, damaged = dumped(db, all=True)
    assert [dict(e.state.values) for e in entries if e.HasField("state")] == [{"good": "2"}]
    assert damaged == len(db.verify()) == len(changes)
    db.compact()

    chat.state["user:key 0"] = 1
    del mia.state["key 1"]
    for _ in names[2:]:
        with pytest.raises(threadd.Error, match="user's state is damaged") as failed:
            mia.state.read()
        del mia.state[re.search("'(.+?)'", str(failed.value))[1]]
    assert mia.state.read() == {"good": 2, "key 0": 1}
    assert db.erase("noah").state_keys == 1
    assert is_sound(db)


@pytest.mark.parametrize(
    "table",
    [keys.RECORD, keys.REFERENCE, keys.ARTIFACT, keys.ANCESTOR, keys.STATE_NODE, keys.REPLY],
)
@pytest.mark.slow
def test_any_other_garbled_row_is_damage_and_can_be_deleted(daemon_on, table):
    with daemon_on("lmdb") as daemon, daemon.connect() as db:
        stock(db)
        assert is_sound(db)
        daemon.stop()
        shutil.rmtree(daemon.home / "index", ignore_errors=True)
        spoil_every_row(daemon, table, garble)
        chat, reasons = db.thread("chat"), set()
        for read in (
            chat.state.read,
            lambda: chat.records.get("checkpoint"),
            lambda: chat.artifacts().all(),
            lambda: chat.put_artifact(REPORT),
            db.thread("leaf").lineage,
        ):
            try:
                read()
            except threadd.Error as error:
                reasons.add(error.reason)
        assert reasons == (set() if table == keys.REPLY else {"DAMAGED"})
        assert [hit.thread.id for hit in db.search("burrows")] == ["chat"]

        db.app("desk").records.delete("setting")
        assert db.erase("ann").threads == 2
        db.compact()
        # Nothing leads to the nodes under a node of state that cannot be read.
        assert db.verify() == [] or table == keys.STATE_NODE
        assert "Traceback" not in daemon.log, daemon.log


@pytest.mark.slow
@pytest.mark.parametrize("table", [keys.SEGMENT, keys.TURN])
def test_search_passes_over_a_damaged_history(daemon_on, table):
    with daemon_on("lmdb") as daemon, daemon.connect() as db:
        stock(db)
        assert is_sound(db)
        spoil_every_row(daemon, table, garble)
        thread_of(db, "Puffins nest here too", id="good")
        with refused("DAMAGED"):
            db.thread("chat").turns().all()
        for _ in ("with the old index", "with a new one"):
            for query in ("puffins", "puffins nest", "puffins -burrows"):
                assert "good" in [hit.thread.id for hit in db.search(query)]
            db.compact()
        assert "Traceback" not in daemon.log, daemon.log


@pytest.mark.parametrize(
    "table", [keys.THREAD, keys.TURN, keys.SHARED_STATE, keys.STATE_NODE, keys.RECORD]
)
@pytest.mark.slow
def test_a_backup_of_a_damaged_row_leaves_the_earlier_backup_alone(
    durable_daemon, db, tmp_path, table
):
    db.create(user="ann", state={"own": 1, "user:shared": 2}).append(said("hello"))
    db.records.put("key", b"value")
    file = tmp_path / "backup"
    db.backup(file)
    good = file.read_bytes()
    spoil_the_row(durable_daemon, table, flip(8 * 12))
    with refused("DAMAGED", "damaged rows (1)"):
        db.backup(file)
    assert file.read_bytes() == good
    assert (tmp_path / "backup.incomplete").exists()


@pytest.mark.slow
def test_compact_erases_all_else_when_deleted_turns_cannot_be_freed(durable_daemon, db):
    secret, doomed = new_secret(), thread_of(db, "doomed")
    spoil_the_row(durable_daemon, keys.SEGMENT, garble)
    thread_of(db, secret, title=secret, user="mia")
    assert doomed.delete(force=True)
    db.erase(user="mia")
    with refused("DAMAGED", "cannot be freed"):
        db.compact()
    check_erased([secret], durable_daemon.home)


@pytest.mark.slow
@pytest.mark.parametrize("change", [garble, flip(150)], ids=["garbled", "flipped"])
def test_a_damaged_turn_in_the_inbox_holds_up_no_other(durable_daemon, db, change):
    chat = db.create("chat")
    photo = chat.put_artifact(b"photo")
    chat.enqueue(turn("user", file(artifact_id=photo.id), id="m1"), turn("user", "sound"))
    chat.release_artifact(photo.id)
    spoil(durable_daemon, {keys.inbox(bytes.fromhex(chat.info().uid), 1): change})
    assert "a turn in the inbox of 'chat'" in db.verify()[0].message
    with refused("DAMAGED"):
        chat.inbox()
    assert texts(chat.accept()) == ["A turn was damaged in the inbox, and is lost.", "sound"]
    assert db.verify() == []


@pytest.mark.slow
@pytest.mark.parametrize("remedy", ["annotate", "truncate", "delete"])
def test_damaged_annotations_can_be_dropped(durable_daemon, db, remedy):
    chat = thread_of(db, "one", "two", id="chat")
    chat.annotate(2, "rating", 1)
    spoil_the_row(durable_daemon, keys.ANNOTATIONS, flip(60))
    assert "the annotations of turn 2 of 'chat'" in db.verify()[0].message
    assert texts(chat.turns(end=1)) == ["one"]
    with refused("DAMAGED", "annotations of turn 2"):
        chat.turns()
    {
        "annotate": lambda: chat.annotate(2, "rating", threadd.UNSET),
        "truncate": lambda: chat.truncate(pop=1),
        "delete": chat.delete,
    }[remedy]()
    assert (db.verify(), db.list(annotated=["rating"]).all()) == ([], [])
