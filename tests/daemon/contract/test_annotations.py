"""Annotations: JSON values on turns, and the threads that they find."""

from decimal import Decimal

import pytest
from support.clients import refused, said, texts, thread_of
from support.turns import turn

import threadd
from threadd import v1


@pytest.fixture
def chat(db):
    chat = db.create("chat")
    chat.append(said("question"), turn("assistant", "answer", id="a1"), said("thanks"))
    return chat


def annotations(chat):
    return [each.annotations for each in chat.turns()]


def found(db, **filter):
    return sorted(info.id for info in db.list(**filter))


def test_they_change_without_the_lease_and_leave_the_head_alone(db, chat):
    before = chat.info()
    assert annotations(chat) == [{}, {}, {}]  # This fills the client's cache.
    with db.thread("chat").lock():
        chat.annotate(2, "rating", 1)
        chat.annotate("a1", "note", {"by": "ann", "exact": Decimal("0.10000000000000000001")})
    note = {"by": "ann", "exact": Decimal("0.10000000000000000001")}
    assert annotations(chat) == [{}, {"rating": 1, "note": note}, {}]
    chat.annotate(2, "rating", None)
    chat.annotate(2, "note", threadd.UNSET)
    assert annotations(chat) == [{}, {"rating": None}, {}]
    assert next(chat.turns(start=2, view="native")).annotations == {"rating": None}
    assert chat.info() == before


def test_threads_are_listed_by_a_name_or_by_an_equal_value(db, chat):
    thread_of(db, "hi", id="other", user="mia").annotate(1, "rating", -1)
    db.create("plain")
    for seq in (1, 2):
        chat.annotate(seq, "rating", 1)
    chat.annotate(3, "labels", {"b": 100, "a": [True]})
    assert found(db, annotated=["rating"]) == ["chat", "other"]
    assert found(db, annotated=["rating"], user="mia") == ["other"]
    assert found(db, annotations={"rating": 1.0}) == ["chat"]
    assert found(db, annotations={"rating": 1, "labels": {"a": [True], "b": 1e2}}) == ["chat"]
    for absent in ({"rating": True}, {"rating": "1"}, {"rating": 10}, {"rating": -1, "labels": 0}):
        assert found(db, annotations=absent) == []
    chat.annotate(1, "rating", -1)
    assert found(db, annotations={"rating": 1}) == ["chat"]
    chat.annotate(2, "rating", threadd.UNSET)
    assert found(db, annotations={"rating": 1}) == []
    assert found(db, annotations={"rating": -1}) == ["chat", "other"]


def test_usage_obeys_the_filter(db):
    for id in ("rated", "plain"):
        db.create(id).append(turn("assistant", "x", usage=v1.Usage(input_tokens=1)))
    db.thread("rated").annotate(1, "rating", 1)
    pages = db.stream(v1.UsageRequest(filter={"annotated": ["rating"]}))
    assert [each.thread_id for page in pages for each in page.spendings] == ["rated"]


def test_a_fork_gets_a_copy_of_those_on_its_turns(db, chat):
    chat.annotate(2, "rating", 1)
    chat.annotate(3, "late", 1)
    fork = chat.fork(2, id="fork")
    assert annotations(fork) == [{}, {"rating": 1}]
    assert (found(db, annotated=["rating"]), found(db, annotated=["late"])) == (
        ["chat", "fork"],
        ["chat"],
    )
    fork.annotate(2, "rating", -1)
    assert annotations(chat)[1] == {"rating": 1}, "ISOLATED"
    chat.delete()
    assert (annotations(fork)[1], found(db, annotated=["rating"])) == ({"rating": -1}, ["fork"])


def test_they_go_with_their_turn(db, chat):
    chat.annotate(2, "rating", 1)
    removed = chat.truncate(keep=1, return_removed=True).removed
    assert [each.annotations for each in removed] == [{"rating": 1}, {}]
    chat.append(said("another answer", "assistant"))
    assert (annotations(chat), found(db, annotated=["rating"])) == ([{}, {}], [])


def test_a_turn_that_is_copied_brings_them_along(db, chat):
    chat.annotate(2, "rating", 1)
    copy = db.create("copy")
    copy.append(*chat.turns())
    assert annotations(copy) == annotations(chat)
    chat.annotate(2, "rating", 2)
    assert copy.append(*chat.turns(start=2, end=2)).added == 0


def test_a_resumed_read_does_not_give_old_turns_the_annotations_of_new_ones(db):
    chat = thread_of(db, "a" * 600_000, "b" * 600_000, "old", id="chat")
    chat.annotate(2, "kept", 1)
    chat.fork()  # It keeps the turns that are about to be cut.
    with db.stream(v1.ReadRequest(thread_id="chat")) as pages:
        token = next(pages).resume_token
    chat.append(said("new"), keep=2)
    chat.annotate(3, "rating", 1)
    pages = db.stream(v1.ReadRequest(thread_id="chat", resume_token=token))
    rest = [threadd.Turn(each) for page in pages for each in page.turns]
    assert [(t.text[:3], t.annotations) for t in rest] == [("bbb", {"kept": 1}), ("old", {})]


def test_large_ones_make_pages_shorter(db):
    chat = db.create("chat")
    chat.append(*(turn("user", str(n), annotations={"k": f'"{"x" * 60_000}"'}) for n in range(40)))
    pages = db.stream(v1.ReadRequest(thread_id="chat")).all()
    assert max(page.ByteSize() for page in pages) < 1_200_000
    assert texts(chat.turns()) == [str(n) for n in range(40)]
    assert all(annotations(chat))


def test_watchers_are_told(chat):
    with chat.watch() as events:
        chat.annotate("a1", "rating", 1)
        assert next(events).annotated == v1.Annotated(
            seq=2, names=["rating"], values={"rating": "1"}
        )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"turn": 4}, "OUT_OF_RANGE"),
        ({"turn": 0}, "INVALID_INPUT"),
        ({"turn": 0, "turn_id": "none"}, "TURN_NOT_FOUND"),
        ({"turn_id": "a1"}, "INVALID_INPUT"),
        ({"values": {"": "1"}}, "INVALID_INPUT"),
        ({"values": {"k": "not JSON"}}, "INVALID_INPUT"),
        ({"delete_names": ["k"]}, "INVALID_INPUT"),
        ({"values": {"k": f'"{"x" * 40_000}"'}}, "LIMIT_EXCEEDED"),
    ],
)
def test_a_bad_request_changes_nothing(db, chat, fields, reason):
    chat.annotate(1, "first", "x" * 40_000)
    request = {"thread_id": "chat", "turn": 1, "values": {"k": "1"}} | fields
    with refused(reason):
        db.call(v1.AnnotateRequest(**request))
    assert found(db, annotated=["k"]) == []
