"""Dump and Load."""

import uuid
from itertools import takewhile

import pytest
from support.archives import archive_of, portrait, tangle
from support.clients import refused, thread_of
from support.importing import run_import, threads

from threadd import v1

UID, OTHER = "1" * 32, "2" * 32


@pytest.mark.slow
def test_an_archive_loses_nothing(daemon, db, tmp_path, store_kind):
    tangle(db, f"{store_kind}0")
    archive = archive_of(db, tmp_path / "archive")
    with daemon.connect(namespace=uuid.uuid4().hex) as other:
        assert run_import(other, archive).notices == []
        assert portrait(other) == portrait(db)
        for store in (db, other):
            before = threads(store)
            again = run_import(store, archive)
            assert (again.unchanged, again.notices, threads(store)) == (len(before), [], before)


def load(*entries, ancestors=(), **thread):
    info = v1.Thread(**{"id": "t", "uid": UID} | thread)
    return v1.LoadRequest(thread={"thread": info, "ancestors": ancestors}, entries=entries)


def after(uid):
    return v1.Lineage(source_id="s", source_uid=uid, root_uid=uid)


def turn(seq, **fields):
    return {"turn": {"turn": {"seq": seq, "role": "user", **fields}}}


MALFORMED = {
    "needs an id": load(id=""),
    "no store gave out": load(uid="xyz"),
    "a uid in a lineage": load(lineage=after("")),
    "circle": load(lineage=after(OTHER), ancestors=[{"uid": OTHER, "lineage": after(OTHER)}]),
    "turn 3 cannot follow turn 1": load(turn(1), turn(3)),
    "the id of an earlier one": load(turn(1, id="a"), turn(2, id="a")),
    "not its owner's own": load({"state": {"values": {"user:a": "1"}}}),
    "version is missing": load({"record": {"record": {"key": b"k"}}}),
    "created_at is missing": load({"reference": {"artifact": {"id": UID}}}),
    "is no turn": load({"end": 0}),
    "turns need": v1.LoadRequest(scope={"namespace": True}, entries=[turn(1)]),
}


def test_a_malformed_load_writes_nothing(db):
    for naming, request in MALFORMED.items():
        with refused("INVALID_INPUT", naming):
            db.call(request)
    with refused("ARTIFACT_NOT_FOUND"):
        db.call(load(turn(1, parts=[{"file": {"artifact_id": UID}}])))
    assert threads(db) == {}


def test_load_goes_on_only_with_a_thread_that_nothing_else_wrote_or_holds(db):
    request = load(turn(2))
    request.expected_head = db.call(load(turn(1))).thread.head
    with db.thread("t").lock(), refused("LOCKED"):
        db.call(request)
    db.thread("t").update(title="Mine")
    with refused("VERSION_MOVED"):
        db.call(request)
    assert (threads(db)["t"].title, threads(db)["t"].turn_count) == ("Mine", 1)


def test_watchers_see_an_inbox_emptied_by_a_load(db):
    request = load({"state": {"reset": True}})
    request.expected_head = db.call(load({"enqueued": {"role": "user"}})).thread.head
    chat = db.thread("t")
    assert len(chat.inbox()) == 1
    with chat.watch() as events:
        db.call(request)
        chat.state["done"] = True
        updates = list(takewhile(lambda event: event.updated, events))
    assert ["inbox_count"] in [event.updated.fields for event in updates], "GAPLESS"
    assert chat.inbox() == []


def test_a_uid_from_another_namespace_links_nothing(daemon, db):
    with daemon.connect(namespace=uuid.uuid4().hex) as other:
        foreign = thread_of(other, "secret")
        db.call(load(lineage=after(foreign.info().uid)))
        assert len(list(foreign.tree())) == 1
    assert [(each.id, each.thread) for each in db.thread("t").lineage()] == [("s", None)]
