"""FRESH, though a search skips the index's commit when that cannot change its hits."""

import pytest
from support.searching import ids, start

from threadd.daemon.search.text.index import MOST_BOOKMARKS, Index


@pytest.fixture
def chat(db):
    """A thread whose every change so far is committed to the index."""
    start(db, "chat", "kelp")
    assert ids(db, "kelp") == ["chat"]
    return db.thread("chat")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("she booked it", "booking"),
        ("she booked it", "boo*"),
        ("she booked it", '"she boo*"'),
        ("she booked it", "walrus OR booked"),
        ("she booked it", "kelp booked"),
        ("see parseHttpReply", '"http reply"'),
        ("parse http reply", "parseHttpReply"),
        ("run rm -rf now", "rm -rf"),
        ("I don't", "dont"),
        ("at 9fceb02d0ae598e95dc9", "9fceb02"),
        ("ZÜRICH", "zurich"),
        ("去北京", "北京"),
        pytest.param("filler " * 20_000 + "otter", "otter", id="more than is kept"),
    ],
)
def test_a_turn_is_found_at_once_after_a_search_that_it_could_not_affect(db, chat, text, query):
    chat.append({"role": "user", "content": text})
    assert ids(db, "walrus") == []
    assert ids(db, query) == ["chat"]


def test_a_new_turn_excludes_its_thread_at_once(db, chat):
    chat.append({"role": "user", "content": "otter"})
    assert ids(db, "kelp -otter") == []


def test_an_old_title_stops_matching_at_once(db, chat):
    chat.update(title="Otter")
    assert ids(db, "otter") == ["chat"]
    chat.update(title="Walrus")
    assert ids(db, "otter") == []


@pytest.mark.parametrize("commits", [2, MOST_BOOKMARKS, MOST_BOOKMARKS + 2])
@pytest.mark.slow
def test_a_reopened_index_resumes_from_its_last_commit(tmp_path, commits):
    index = Index(tmp_path, "store")
    for position in range(1, commits + 1):
        index.commit(position.to_bytes(8))
    assert index.searcher.num_docs <= MOST_BOOKMARKS
    del index
    assert Index(tmp_path, "store").bookmark() == commits.to_bytes(8)
