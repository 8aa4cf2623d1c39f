"""What Search needs of a store: its log, its listings and its forks."""

from datetime import UTC, datetime

from support.searching import ids, seqs, start
from support.turns import turn


def test_search_sees_each_kind_of_write_at_once(db):
    chat = start(db, "chat", "hello", "a puffin")
    assert seqs(db, "puffin") == {"chat": [2]}, "FRESH"
    chat.append(turn("user", "a tern"), turn("user", "puffins"), keep=1)
    assert seqs(db, "puffin") == {"chat": [3]}, "FRESH"
    chat.truncate(keep=2)
    assert (seqs(db, "puffin"), seqs(db, "tern")) == ({}, {"chat": [2]}), "FRESH"
    chat.update(title="Puffin")
    assert seqs(db, "puffin") == {"chat": []}, "FRESH"
    chat.delete()
    start(db, "chat", "a gull")
    assert seqs(db, "puffin OR tern OR gull") == {"chat": [1]}, "FRESH"
    assert ids(db, "puffin OR tern") == [], "FRESH"


def test_filters(db):
    old = datetime(2020, 1, 1, tzinfo=UTC)
    start(db, "a", "lynx", tags=["x"], metadata={"k": "v"}, cwd="/a", created_at=old)
    start(db, "b", turn("assistant", "lynx"), tags=["x"], archived=True)
    start(db, "c", title="lynx", app="zoo", updated_at=old)
    after = datetime(2021, 1, 1, tzinfo=UTC)
    for options, expected in [
        ({"tags": ["x"]}, "ab"),
        ({"tags": ["x"], "metadata": {"k": "v"}}, "a"),
        ({"cwd": ""}, "bc"),
        ({"app": "zoo"}, "c"),
        ({"archived": False}, "ac"),
        ({"created_before": after}, "a"),
        ({"tags": ["x"], "created_after": after}, "b"),
        ({"updated_before": after}, "c"),
        ({"role": "assistant"}, "b"),
        ({"thread_id": "a"}, "a"),
        ({"thread_id": "a", "app": "zoo"}, ""),
    ]:
        assert sorted(ids(db, "lynx", **options)) == list(expected), options


def test_a_shared_turn_is_one_hit_on_the_oldest_thread_that_holds_it(db):
    source = start(db, "source", "ibis one", "ibis two", "ibis three")
    short = source.fork(at=1, id="short")
    source.fork(at=2, id="long", tags=["kept"]).append(turn("user", "ibis of my own"))
    assert seqs(db, "ibis") == {"source": [1, 2, 3], "long": [3]}
    assert seqs(db, "ibis", tags=["kept"]) == {"long": [1, 2, 3]}
    assert seqs(db, "ibis", thread_id="short") == {"short": [1]}
    assert seqs(db, "ibis -three") == {"short": [1], "long": [2, 3]}
    source.delete()
    assert seqs(db, "ibis") == {"short": [1], "long": [2, 3]}
    assert seqs(db, "three") == {}
    short.truncate(keep=0)
    assert seqs(db, "ibis") == {"long": [1, 2, 3]}
