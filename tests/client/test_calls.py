"""Each call's arguments reach the daemon, and its reply comes back as Python values."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from support.clients import said, texts

import threadd
from threadd import v1


def test_fields_go_in_and_come_out(db):
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    chat = db.create(
        "a", title="T", tags=["x", "y"], metadata={"k": "v", "gone": ""}, created_at=noon
    )
    assert (chat.info().ttl, chat.info().lineage, chat.info().last_turn_at) == (None, None, None)
    info = chat.update(ttl=3600, remove_tags=["x"], remove_metadata=["gone"], summary="S")
    assert (info.title, info.summary, info.tags, info.metadata) == ("T", "S", ["y"], {"k": "v"})
    assert (info.created_at, info.ttl, info.usage.input_tokens) == (noon, timedelta(hours=1), 0)
    assert db.list().all() == [info]
    assert db.thread(info.fingerprint).id == db.get_by("k", "v").id == "a"


def test_a_handle_knows_whether_it_made_the_thread(db):
    assert [db.thread("a", create=True).created for _ in range(2)] == [True, False]
    assert [db.get_by("k", "v", create=True).created for _ in range(2)] == [True, False]
    assert [db.thread("a", check=False).delete() for _ in range(2)] == [True, False]


def test_every_kind_of_message_is_appended(db):
    chat = db.create()
    spaced = b'{ "role":"user",  "content":"bytes" }'
    rich = threadd.Turn.new(said("rich", "assistant"), author="bot", state_delta={"step": 1})
    raw = v1.Turn(role="user", parts=[v1.Part(text="proto")])
    assert chat.append(said("dict \ud800"), spaced, rich, raw).seqs == [1, 2, 3, 4]
    turns = chat.turns().all()
    assert texts(turns) == ["dict \ufffd", "bytes", "rich", "proto"]
    assert (turns[0].message, turns[0].format) == (said("dict \ud800"), "openai-chat")
    assert turns[1].native == spaced, "EXACT"
    assert (turns[2].author, turns[2].state_delta, chat.state["step"]) == ("bot", {"step": 1}, 1)
    assert (turns[3].native, turns[3].message) == (b"", None)
    copy = db.create()
    copy.append(*turns[1:])
    assert [turn.native for turn in copy.turns()] == [turn.native for turn in turns[1:]]


def test_a_position_is_a_seq_or_an_id(db):
    chat = db.create()
    chat.append(*(threadd.Turn.new(role="user", text=name, id=name) for name in "abcde"))
    assert texts(chat.turns(start="b", end=4)) == ["b", "c", "d"]
    assert texts(chat.turns(end="d", last=1)) == ["d"]
    assert texts(chat.turns(end=0)) == texts(chat.turns(last=0)) == []
    assert [chat.fork(at).info().turn_count for at in (0, 2, "c", None)] == [0, 2, 3, 5]
    assert texts(chat.truncate(keep="c", return_removed=True).removed) == ["d", "e"]
    assert chat.append(said("f"), keep=0).seqs == [1]


def test_a_read_gives_the_head_to_append_on(db):
    chat = db.create()
    head = chat.turns().head
    chat.append(said("first"), expected_head=head)
    with pytest.raises(threadd.Conflict) as caught:
        chat.append(said("stale"), expected_head=head)
    assert caught.value.reason == threadd.Reason.HEAD_MOVED


def test_a_family_is_shown(db):
    root = db.create("root")
    root.append(said("one"), said("two"))
    child = root.fork(1, id="child", unsaved=[said("unsaved")], title="Other")
    assert texts(child.turns()) == ["one", "unsaved"]
    assert (child.info().title, child.info().lineage.mode) == ("Other", "live_snapshot")
    assert (root.diff(child).shared, root.diff("child").right.first) == (1, 2)
    assert [relative.thread.id for relative in child.tree()] == ["root", "child"]
    root.delete()
    assert [(relative.id, relative.thread) for relative in child.lineage()] == [("root", None)]


def test_a_listing_is_filtered_counted_and_continued(db):
    for name in "abc":
        db.create(name, cwd=f"/{name}", app="shop")
    db.create("other")
    order = {"app": "shop", "sort": "created", "ascending": True}
    page = db.list(limit=2, with_total=True, with_cwds=True, **order)
    assert ([info.id for info in page], page.total, page.cwds) == (
        ["a", "b"],
        3,
        ["/a", "/b", "/c"],
    )
    assert [info.id for info in db.list(resume_token=page.resume_token, **order)] == ["c"]


def test_search_finds_threads(db):
    db.create("hit", user="mia").append(said("move my flight"))
    db.create("other user").append(said("flight"))
    (hit,) = db.search("flight", user="mia")
    assert (hit.thread.id, hit.rank, hit.turns[0].seq) == ("hit", 1, 1)


def test_a_context_is_plain_json(db):
    chat = db.create()
    call = {"type": "tool_use", "id": "c1", "name": "pay", "input": {"amount": 19.99}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "paid"}
    messages = [said("Pay"), said([call], "assistant"), said([result])]
    head = chat.append(*messages, format="anthropic").head
    context = chat.context("anthropic")
    assert json.loads(json.dumps(context))["messages"] == messages
    assert (context.head, context.omitted, context.repairs) == (head, [], [])


def test_state_is_a_mapping(db):
    state = db.create(state={"first": None}).state
    exact = Decimal("0.1234567890123456789012")
    state.update(big=10**30, exact=exact, plain=0.1)
    assert dict(state.items()) == {"first": None, "big": 10**30, "exact": exact, "plain": 0.1}
    assert type(state["plain"]) is float
    del state["big"]
    assert ("first" in state, "big" in state, len(state), state.get("big", 7)) == (
        True,
        False,
        3,
        7,
    )
    with pytest.raises(KeyError):
        del state["big"]
    state.clear()
    assert state == {}


def test_compare_and_set_tells_null_from_unset(db):
    assert not db.state.compare_and_set("k", None, 1)
    assert db.state.compare_and_set("k", threadd.UNSET, None)
    assert not db.state.compare_and_set("k", threadd.UNSET, 1)
    assert db.state.compare_and_set("k", None, threadd.UNSET)
    assert "k" not in db.state


def test_every_scope_has_its_own_state_and_artifacts(db):
    scopes = [db, db.app(""), db.user("mia", app="shop"), db.create()]
    for number, scope in enumerate(scopes):
        scope.state["n"] = number
        scope.put_artifact(b"file %d" % number, name="note.txt")
    rendered = [scope.render("{n} {artifact.note.txt}") for scope in scopes]
    assert rendered == [f"{number} file {number}" for number in range(4)]
    assert db.create(app="shop", user="mia").state["user:n"] == 2
    assert db.erase("mia").threads == 1


@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 20_000], ids=["empty", "large"])
def test_an_artifact_comes_back(db, data):
    chat = db.create()
    artifact = chat.put_artifact(data, name="blob", opaque=True)
    assert chat.get_artifact(artifact.id) == chat.get_artifact(name="blob") == data
    assert db.get_artifact(short_code=artifact.short_code) == data
    assert chat.artifacts().all() == [chat.artifact_info(artifact.id)] == [artifact]
    assert chat.release_artifact(artifact.id) == 1


def test_any_request_can_be_sent(db):
    create = v1.CreateRequest()
    assert db.call(create).thread.id != db.call(create).thread.id
    assert sum(len(page.threads) for page in db.stream(v1.ListRequest())) == 2
    writes = [v1.CreateRequest(id="a"), v1.CreateRequest(id="a")]
    with pytest.raises(threadd.Conflict) as caught:
        db.batch(writes, atomic=True)
    assert caught.value.metadata["index"] == "1"
    made, refused = db.batch(writes)
    assert (made.thread.id, refused.reason) == ("a", threadd.Reason.THREAD_EXISTS)


def test_a_namespace_is_any_text(daemon, db):
    odd = f"{db.namespace} å%41/\n"
    with (
        daemon.connect(namespace=odd) as one,
        daemon.connect(namespace=odd.replace("%41", "A")) as two,
    ):
        one.create()
        assert (one.stats().threads, two.stats().threads) == (1, 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda db, chat: chat.append("hello"), "as a dict"),
        (lambda db, chat: chat.append([said("in a list")]), "cannot be a list"),
        (lambda db, chat: chat.append(said(float("nan"))), "JSON"),
        (lambda db, chat: chat.truncate(keep=-1), "keep cannot be"),
        (lambda db, chat: chat.fork(at=""), "empty turn id"),
        (lambda db, chat: chat.update(tags="urgent"), "takes a list"),
        (lambda db, chat: chat.update(tags=[1]), "takes a list of str"),
        (lambda db, chat: chat.update(metadata={"count": 1}), "as str, in keys and values"),
        (lambda db, chat: db.thread(42, create=True), "takes a str"),
        (lambda db, chat: chat.turns(view="text"), "use both, parts, native"),
        (lambda db, chat: chat.update(title="\ud800"), "title cannot be"),
        (lambda db, chat: chat.put_artifact("text"), "give bytes"),
        (lambda db, chat: chat.get_artifact(), "exactly one"),
        (lambda db, chat: chat.state.set("k", {1, 2}), "'k'"),
        (lambda db, chat: db.list(sort="size"), "message_count"),
        (lambda db, chat: db.list(tag="x"), "tags"),
        (lambda db, chat: db.thread("", create=True), "empty"),
        (lambda db, chat: db.call(v1.ListRequest()), "stream"),
        (lambda db, chat: db.call(v1.Turn()), "not the request"),
        (lambda db, chat: db.batch([v1.GetRequest()]), "not a write"),
        (lambda db, chat: threadd.connect("/a/socket"), "unix:PATH"),
    ],
)
def test_bad_arguments_are_named(db, call, cause):
    with pytest.raises(threadd.InvalidInput, match=cause):
        call(db, db.create())


@pytest.mark.slow
def test_an_oversize_request_names_the_limit(db):
    with pytest.raises(threadd.InvalidInput, match="max_request_bytes") as caught:
        db.create().append(bytes(65 * 2**20), format="raw")
    assert caught.value.reason == threadd.Reason.LIMIT_EXCEEDED


def test_a_stream_fails_where_it_is_asked_for(db):
    with pytest.raises(threadd.NotFound):
        db.thread("missing", check=False).turns()


def test_another_owner_of_an_existing_thread_is_warned_of(db, recwarn):
    db.create("a", user="ann", metadata={"k": "v"})
    db.thread("a", create=True, user="ann", title="ignored quietly")
    assert not recwarn
    with pytest.warns(UserWarning, match="exists with the user 'ann', so user='mia' is ignored"):
        assert db.thread("a", create=True, user="mia").info().user == "ann"
    with pytest.warns(UserWarning, match="app='desk' is ignored"):
        db.get_by("k", "v", create=True, app="desk")
