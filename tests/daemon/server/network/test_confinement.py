"""CONFINED, where one call does not show it: watches, forged tokens, and changes of owner."""

from contextlib import ExitStack

import pytest
from support.clients import said, texts
from support.damage import flipped, spoil
from support.network import Listening

import threadd
from threadd import v1
from threadd.daemon.core import paging
from threadd.daemon.core.changelog import Cursor
from threadd.daemon.storage import keys


@pytest.fixture
def db(on_each_store, namespace):
    with on_each_store.connect(namespace=namespace) as client:
        yield client


@pytest.fixture
def visit(on_each_store, db):
    """Connects with a write token that is confined as asked."""
    with ExitStack() as stack:

        def connect(**confinement):
            secret = db.mint_token(access="write", **confinement).secret
            return stack.enter_context(on_each_store.remote(secret, db.namespace))

        yield connect


@pytest.fixture
def mia(visit):
    return visit(user="mia")


def until(watch, kind):
    """The events up to the first of this kind."""
    events = [next(watch)]
    while events[-1].kind != kind:
        events.append(next(watch))
    return events


def test_a_list_offers_only_the_values_of_threads_in_reach(db, visit):
    for id, user in [("a", "mia"), ("b", "mia"), ("c", "noah")]:
        db.create(id, user=user, app=id, provider=id, cwd=id, tags=[id, "all"])
    for confinement, ids in [({"user": "mia"}, ["a", "b"]), ({"thread_id": "b"}, ["b"])]:
        request = v1.ListRequest(with_cwds=True, with_facets=True)
        [page] = visit(**confinement).stream(request).all()
        assert page.cwds == ids
        assert {facet.field: facet.values for facet in page.facets} == {
            "provider": ids,
            "app": ids,
            "user": ["mia"],
            "tags": sorted([*ids, "all"]),
        }


def test_a_browser_does_the_ordinary_things(db, mia):
    chat = mia.create("chat")
    watch = chat.watch(timeout=60)
    with chat.draft() as draft:
        draft.text("High tide")
        assert next(watch).kind == "draft_grew"
    picture = chat.put_artifact(b"a chart", name="chart")
    chat.append(said("when is high tide?"))
    chat.state["user:port"] = "Cork"
    fork = chat.fork(id="fork")

    assert texts(until(watch, "appended")[-1].turns) == ["when is high tide?"]
    assert [(info.id, info.user) for info in mia.list()] == [("fork", "mia"), ("chat", "mia")]
    assert [hit.thread.id for hit in mia.search("tide")] == ["chat"]
    assert [passage.thread.id for passage in mia.recall("high tide")] == ["chat"]
    assert [relative.id for relative in fork.tree()] == ["chat", "fork"]
    assert fork.state["user:port"] == "Cork"
    pages = mia.stream(v1.GetArtifactRequest(short_code=picture.short_code))
    assert b"".join(page.data for page in pages) == b"a chart"
    assert mia.get_by("topic", "tides", create=True).id == mia.get_by("topic", "tides").id


def test_a_users_watch_has_only_the_users_events(db, mia):
    watch = mia.watch(timeout=60)
    start = watch.cursor
    for user in ("bob", "", "mia"):
        chat = db.create(f"of {user}", user=user)
        chat.append(said("hello"))
        chat.fork(id=f"fork of {user}", user="bob")
        chat.state["app:secret"] = user
        chat.state.update({"app:secret": 1 + len(user), "own": 1})
        db.call(v1.SetStateRequest(scope={"user": {"user": user}}, values={"plan": "1"}))
        db.call(v1.SetStateRequest(scope={"app": ""}, values={"plan": f'"{user}"'}))
    seen = [next(watch) for _ in range(4)]
    for user in ("bob", "", "mia"):
        db.thread(f"of {user}").delete()
    seen.append(next(watch))

    expected = ["created", "appended", "state_changed", "state_changed", "deleted"]
    for events in (seen, until(mia.watch(cursor=start, timeout=60), "deleted")):
        assert [event.kind for event in events] == expected
        assert {event.thread_id for event in events} == {"of mia", ""}
        assert [list(event.proto.state_changed.keys) for event in events[2:4]] == [
            ["own"],
            ["plan"],
        ]


@pytest.mark.parametrize("confinement", [{"user": "mia"}, {"user": "mia", "thread_id": "chat"}])
def test_a_thread_that_changes_hands_is_out_of_reach_at_once(db, visit, confinement):
    chat = db.create("chat", user="mia")
    mia = visit(**confinement)
    watch = mia.thread("chat").watch(timeout=60)
    with chat.lock():
        waiting = mia.stream(v1.WaitForLeaseRequest(thread_id="chat"))
        next(waiting)
        assert next(watch).kind == "lease_changed"
        chat.update(user="bob")
        chat.append(said("for bob"))
    for call in (watch.__next__, waiting.__next__, lambda: mia.thread("chat")):
        with pytest.raises(threadd.NotFound):
            call()


def test_an_id_that_someone_else_takes_over_is_out_of_reach(db, visit, mia):
    db.create("chat", user="mia")
    guest, cursor = visit(thread_id="chat"), mia.thread("chat").watch().cursor
    db.thread("chat").delete()
    db.create("chat", user="bob").append(said("for bob"))
    with pytest.raises(threadd.Unauthenticated):
        guest.thread("chat")
    with pytest.raises(threadd.NotFound):
        next(mia.thread("chat", check=False).watch(cursor=cursor))
    with pytest.raises(threadd.Conflict):
        mia.create("chat", exist_ok=True)


def test_a_thread_token_cannot_give_its_thread_to_anyone(db, visit):
    db.create("chat", user="mia")
    for user in ("mia", "bob", ""):
        with pytest.raises(threadd.PermissionDenied):
            visit(thread_id="chat").thread("chat").update(user=user)


def test_a_request_id_replays_only_for_its_own_user(db, visit):
    db.create("bobs", user="bob").append(said("a secret"))
    pop = v1.TruncateRequest(request_id="r", thread_id="bobs", pop=1, return_removed=True)
    first = visit(user="bob").call(pop)
    assert visit(user="bob").call(pop) == first, "ONCE, even with a new token"
    db.call(pop)
    with pytest.raises(threadd.NotFound):
        visit(user="mia").call(pop)


def test_a_forged_resume_token_reads_no_more_of_a_forks_source(db, mia):
    bobs = db.create("bobs", user="bob")
    bobs.append(said("shared"), said("a secret"))
    uid = bytes.fromhex(bobs.fork(1, id="fork", user="mia").info().uid)
    [page] = mia.stream(v1.ReadRequest(thread_id="fork"))
    segment = paging.parse_token(page.validator, "v", 5)[2]

    def read(client, last):
        token = paging.make_token("r", uid, segment, *map(keys.number, (1, last, 0, 1, last)))
        [page] = client.stream(v1.ReadRequest(thread_id="fork", resume_token=token))
        return len(page.turns)

    assert (read(db, 2), read(mia, 1)) == (2, 1)
    with pytest.raises(threadd.InvalidInput):
        read(mia, 2)


def test_forged_cursors_and_places_name_no_other_thread(db, mia):
    bobs = db.create("bobs", user="bob")
    theirs, own = (bytes.fromhex(it.info().uid) for it in (bobs, mia.create("own")))
    cursor = Cursor.parse(bobs.watch().cursor)

    def refusals(uid):
        requests = [
            v1.LineageRequest(thread_id="own", resume_token=paging.make_token("l", own, uid)),
            v1.TreeRequest(
                thread_id="own", resume_token=paging.make_token("t", keys.digest("own"), uid, b"")
            ),
            v1.WatchRequest(thread_id="own", cursor=cursor._replace(uid=uid).token()),
            v1.WatchRequest(thread_id="bobs", cursor=cursor._replace(uid=uid).token()),
        ]
        for request in requests:
            with pytest.raises(threadd.Error) as refused:
                mia.call(request) if request is requests[0] else next(mia.stream(request))
            yield refused.value.reason, str(refused.value)

    assert list(refusals(theirs)) == list(refusals(bytes(16)))


def test_a_family_ends_where_the_users_threads_do(db, mia):
    thread = db.create("0", user="mia")
    for name, user in enumerate(["bob", "mia", "mia", "mia"], 1):
        thread = thread.fork(id=str(name), user=user)
    lineages = {info.id: info.proto.lineage for info in mia.list()}
    found = {id: (it.source_id, it.root_id, it.depth) for id, it in lineages.items()}
    assert found == {"0": ("", "", 0), "2": ("", "", 0), "3": ("2", "2", 1), "4": ("3", "2", 2)}
    assert [relative.id for relative in mia.thread("4").tree()] == ["2", "3", "4"]
    assert [relative.id for relative in mia.thread("0").tree()] == ["0"]


def test_a_turn_keeps_no_copy_of_a_former_users_state_or_the_apps(db, visit, mia):
    delta = {"own": "1", "user:plan": "2", "app:key": "3"}
    chat = db.create("chat", user="bob")
    db.call(v1.AppendRequest(thread_id="chat", turns=[{"role": "event", "state_delta": delta}]))
    chat.fork(id="fork", user="mia")
    chat.update(user="mia")
    for client, id, visible in [
        (db, "chat", delta.keys()),
        (mia, "chat", {"own"}),
        (mia, "fork", {"own"}),
        (visit(thread_id="chat"), "chat", {"own"}),
    ]:
        [turn] = client.thread(id).turns()
        assert set(turn.proto.state_delta) == visible


@pytest.mark.slow
def test_a_user_with_many_threads_pages_and_recalls_only_those(db, mia):
    """Past some hundreds of threads, List and Recall choose them in another way."""
    for user, ids in (("mia", range(600)), ("bob", range(600, 1200))):
        db.batch([v1.CreateRequest(id=str(n), fields={"user": user}) for n in ids])
    db.thread("0").append(said("the tide"))
    pages = mia.stream(v1.ListRequest(filter={"contains": "5"}, with_total=True)).all()
    own = {bytes.fromhex(info.uid) for info in db.list(user="mia")}
    places = [paging.parse_token(page.resume_token, "o", 2)[1] for page in pages[:-1]]
    assert places
    assert own.issuperset(map(keys.trailing_id, places))
    assert pages[0].total == sum("5" in str(n) for n in range(600))

    [before] = mia.recall("tide")
    db.thread("0").fork(user="bob").append(said("tide"), said("more tide"))
    assert [passage.score for passage in mia.recall("tide")] == [before.score]


@pytest.mark.slow
def test_only_the_owner_learns_that_a_thread_is_damaged(tmp_path):
    with Listening("--store", "lmdb", home=tmp_path) as daemon:
        with daemon.connect() as db:
            uid = bytes.fromhex(db.create("bobs", user="bob").info().uid)
            secrets = [db.mint_token(user=user, access="write").secret for user in ("mia", "bob")]
        spoil(daemon, {keys.thread(uid): lambda row: flipped(row, 200)})
        mia, bob = map(daemon.remote, secrets)
        with mia, bob:
            for client, reason, damaged in [(mia, "THREAD_NOT_FOUND", 0), (bob, "DAMAGED", 1)]:
                with pytest.raises(threadd.Error) as refused:
                    client.thread("bobs")
                assert refused.value.reason == reason
                assert next(client.stream(v1.ListRequest())).damaged == damaged
                deleted = client.call(v1.DeleteRequest(thread_id="bobs", force=True))
                assert deleted.existed == damaged
