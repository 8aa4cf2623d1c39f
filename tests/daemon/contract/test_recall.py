"""What Recall needs of a store: its log, its listings and its forks."""

from support.searching import ids, recalled, start
from support.turns import turn


def test_recall_sees_each_kind_of_write_at_once(db):
    chat = start(db, "chat", "hello", "a puffin")
    assert recalled(db, "any puffin or tern?") == [("chat", 2)], "FRESH"
    chat.append(turn("user", "no"), turn("user", "a tern"), keep=1)
    assert recalled(db, "any puffin or tern?") == [("chat", 3)], "FRESH"
    chat.truncate(keep=2)
    assert recalled(db, "any puffin or tern?") == [], "FRESH"
    chat.update(title="Puffin")
    assert recalled(db, "any puffin or tern?") == [("chat", 0)], "FRESH"
    chat.delete()
    assert recalled(db, "any puffin or tern?") == [], "FRESH"


def test_filters(db):
    start(db, "a", "lynx", user="mia", tags=["x"]).annotate(1, "rating", 1)
    start(db, "b", turn("assistant", "lynx"), user="ola", tags=["x"])
    start(db, "c", "lynx", user="mia").enqueue({"role": "user", "content": "Hello?"})
    for options, expected in [
        ({"user": "mia"}, "ac"),
        ({"user": "mia", "tags": ["x"]}, "a"),
        ({"user": "nobody"}, ""),
        ({"waiting": True}, "c"),
        ({"annotated": ["rating"]}, "a"),
        ({"annotations": {"rating": 1}}, "a"),
        ({"annotations": {"rating": 2}}, ""),
        ({"role": "assistant"}, "b"),
        ({"thread_id": "a"}, "a"),
        ({"thread_id": "a", "user": "ola"}, ""),
    ]:
        assert sorted(id for id, _ in recalled(db, "a lynx?", **options)) == [*expected], options
        assert sorted(ids(db, "lynx", **options)) == [*expected], options


def test_a_shared_turn_is_one_passage_and_is_left_out_with_any_thread_that_has_it(db):
    source = start(db, "source", "an ibis", "no", "no", "an egret", user="mia")
    source.fork(at=2, id="fork", user="ola").append(turn("user", "no"), turn("user", "a stork"))
    assert recalled(db, "ibis") == recalled(db, "ibis", exclude_thread_id="new") == [("source", 1)]
    assert recalled(db, "ibis egret", user="ola") == [("fork", 1)]
    assert recalled(db, "ibis egret stork", exclude_thread_id="source") == [("fork", 4)]
    assert recalled(db, "ibis egret stork", exclude_thread_id="fork") == [("source", 4)]
    source.delete()
    assert recalled(db, "ibis egret") == [("fork", 1)]
