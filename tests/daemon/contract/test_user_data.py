"""A user's data is the same to CountUser, DumpUser and Erase. Also, what a namespace holds."""

import uuid

import pytest
from support.archives import archive_of, portrait, tangle
from support.clients import refused, said
from support.importing import run_import, threads

from threadd import v1


def furnish(db, user):
    """A thread in one app, and what the user owns in that one and in two others."""
    chat = db.create(f"{user}/chat", user=user, app="desk", state={"user:seat": user, "app:n": 1})
    chat.append(said(f"I am {user}"))
    chat.annotate(1, "rating", 1)
    chat.enqueue(said("And then?"))
    chat.records.put("note", b"in a thread")
    chat.fork(id=f"{user}/retry").append(said("Again"))
    db.user(user, app="shop").state["size"] = 38
    db.user(user, app="desk").records.put("memory", user.encode(), ttl=3600)
    db.user(user).put_artifact(f"{user}'s passport".encode(), name="passport")


def owned(db, user):
    return [
        (
            owner.state.read(),
            [record.proto for record in owner.records.scan()],
            [(each.proto, owner.get_artifact(each.id)) for each in owner.artifacts()],
        )
        for owner in (db.user(user, app=app) for app in ("", "desk", "shop"))
    ]


@pytest.mark.parametrize(
    ("app", "counts"), [(None, (2, 2, 1, 1)), ("desk", (2, 1, 0, 1)), ("shop", (0, 1, 0, 0))]
)
def test_export_erase_then_import_gives_it_back_whole(db, tmp_path, app, counts):
    furnish(db, "ann")
    furnish(db, "bob")
    before = portrait(db), owned(db, "ann"), owned(db, "bob")
    archive = archive_of(db, tmp_path / "ann", v1.DumpUserRequest(user="ann", app=app))
    dumped = b"".join(entry.SerializeToString() for entry in db.dump_user("ann", app=app))
    assert b"bob" not in dumped
    assert not any(entry.scope.HasField("app") for entry in db.dump_user("ann", app=app))

    counted = db.erase("ann", app=app, dry_run=True)
    assert (counted.threads, counted.state_keys, counted.artifacts, counted.records) == counts
    assert db.erase("ann", app=app) == counted
    assert db.dump_user("ann", app=app).all() == []

    assert run_import(db, archive).notices == []
    assert (portrait(db), owned(db, "ann"), owned(db, "bob")) == before


@pytest.mark.slow
@pytest.mark.parametrize("user", ["ann", ""])
def test_so_it_does_after_a_tangled_past(db, tmp_path, store_kind, user):
    tangle(db, f"{store_kind}1")
    before = portrait(db)
    archive = archive_of(db, tmp_path / "archive", v1.DumpUserRequest(user=user))
    db.call(v1.EraseRequest(user=user))
    assert run_import(db, archive).notices == []
    assert portrait(db) == before


def test_turns_that_were_inherited_from_another_user_come_back_too(db, tmp_path):
    source = db.create("template", user="bob")
    source.append(said("Welcome"))
    source.fork(id="hers").update(user="ann")
    archive = archive_of(db, tmp_path / "ann", v1.DumpUserRequest(user="ann"))
    db.erase("ann")
    assert run_import(db, archive).added == 1
    assert [turn.text for turn in db.thread("hers").turns()] == ["Welcome"]
    assert threads(db)["hers"].lineage.source_uid == source.info().uid


def test_a_user_must_be_named(db):
    with refused("INVALID_INPUT", "user is missing"):
        db.call(v1.CountUserRequest())
    with refused("INVALID_INPUT", "user is missing"):
        db.stream(v1.DumpUserRequest(app="desk"))


def test_namespaces_and_scopes_are_listed_with_what_they_hold(daemon, db, namespace):
    def listed(client):
        return {each.name: each for each in client.namespaces()}

    assert namespace not in listed(db)
    furnish(db, "ann")
    db.create("nobody's")
    scopes = [scope for page in db.stream(v1.ListScopesRequest()) for scope in page.scopes]
    assert sorted((s.app, s.user.user, s.user.app) for s in scopes) == [
        *(("", "ann", app) for app in ("", "desk", "shop")),
        ("desk", "", ""),
    ]
    with daemon.connect(namespace=uuid.uuid4().hex) as other:
        other.records.put("only", b"a record")
        assert listed(other)[namespace] == v1.Namespace(
            name=namespace, threads=3, turns=3, users=1, state_keys=3, records=1, artifacts=1
        )
        assert listed(other)[other.namespace] == v1.Namespace(name=other.namespace, records=1)
        assert v1.Namespace(records=1) in db.namespaces()
