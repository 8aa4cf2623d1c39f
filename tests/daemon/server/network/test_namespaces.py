"""What a token for one namespace can learn of another: nothing, even knowing its names."""

import pytest
from support.clients import said, texts
from support.network import mint

import threadd
from threadd import v1


@pytest.fixture
def theirs(db):
    chat = db.create("chat", app="shop", user="mia", metadata={"k": "v"})
    chat.append(said("confidential"))
    return chat


@pytest.fixture
def ours(daemon, namespace):
    with daemon.remote(mint(daemon, "admin", f"{namespace}-ø"), f"{namespace}-ø") as client:
        yield client


def test_threads_and_search(theirs, ours):
    for name in (theirs.id, theirs.info().fingerprint):
        with pytest.raises(threadd.NotFound):
            ours.thread(name)
    with pytest.raises(threadd.NotFound):
        ours.get_by("k", "v")
    with pytest.raises(threadd.NotFound):
        ours.thread("chat", check=False).fork()
    assert ours.list().all() == ours.search("confidential").all() == []
    assert not ours.thread("chat", check=False).delete()
    assert ours.erase("mia").threads == 0
    assert texts(theirs.turns()) == ["confidential"]


def test_artifacts_and_short_codes(theirs, ours):
    artifact = theirs.put_artifact(b"confidential")
    own = ours.create("chat")
    with pytest.raises(threadd.NotFound):
        own.get_artifact(artifact.id)
    with pytest.raises(threadd.NotFound):
        ours.get_artifact(short_code=artifact.short_code)


def test_state_and_records(db, theirs, ours):
    ours.create("chat", app="shop", user="mia")
    for scope in (
        v1.Scope(thread_id="chat"),
        v1.Scope(user={"app": "shop", "user": "mia"}),
        v1.Scope(app="shop"),
        v1.Scope(namespace=True),
    ):
        db.call(v1.SetStateRequest(scope=scope, values={"k": "1"}))
        assert not ours.call(v1.GetStateRequest(scope=scope)).values
    for their, our in (
        (theirs, ours.thread("chat")),
        (db.user("mia", app="shop"), ours.user("mia", app="shop")),
        (db.app("shop"), ours.app("shop")),
        (db, ours),
    ):
        their.records.put(b"k", b"confidential")
        assert our.records.scan().all() == []


def test_their_cursors_and_resume_tokens(db, theirs, ours):
    theirs.append(*(said("confidential" * 50_000) for _ in range(3)))
    with db.stream(v1.ReadRequest(thread_id="chat")) as pages:
        page = next(pages)
    theirs.append(said("confidential"))
    ours.create("chat")
    with ours.watch(cursor=page.cursor) as events:
        assert next(events).thread_uid == ours.thread("chat").info().uid
    with pytest.raises(threadd.InvalidInput):
        ours.thread("chat").watch(cursor=page.cursor)
    assert page.resume_token
    with pytest.raises((threadd.InvalidInput, threadd.Conflict)):
        ours.stream(v1.ReadRequest(thread_id="chat", resume_token=page.resume_token))


@pytest.mark.parametrize(("access", "everywhere"), [("admin", False), ("write", True)])
def test_stats_tell_a_limited_token_only_of_its_namespace(
    daemon, namespace, theirs, access, everywhere
):
    secret = mint(daemon, access, *([] if everywhere else [namespace]))
    with daemon.remote(secret, namespace) as client:
        stats = client.stats()
    told = {field.name for field, _ in stats.proto.ListFields()}
    assert told == {"version", "format_version", "threads", "turns"}
    assert (stats.threads, stats.turns) == (1, 1)


def test_stats_tell_an_admin_of_the_whole_store_everything(daemon):
    with daemon.remote(mint(daemon, "admin")) as client:
        assert (client.stats().pid, client.stats().listen) == (daemon.pid, daemon.tcp)


def test_a_token_is_shown_only_the_namespaces_that_it_reaches(daemon, db, namespace):
    db.create()
    with daemon.remote(mint(daemon, "admin", "unused", "vacant"), "vacant") as narrow:
        assert narrow.namespaces() == [v1.Namespace(name="unused"), v1.Namespace(name="vacant")]
        with pytest.raises(threadd.PermissionDenied):
            narrow.stream(v1.ListNamespacesRequest(names=[namespace]))
    with daemon.remote(mint(daemon, "read")) as wide:
        assert v1.Namespace(name=namespace, threads=1) in wide.namespaces()
