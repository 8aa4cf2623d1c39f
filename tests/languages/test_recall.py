"""Recall, and the pages of Search."""

import pytest
from support.embeddings import Endpoint, embedded
from support.languages import environment, in_all_languages, refused, texts_in
from support.searching import start
from support.web_drivers import Serving

QUESTION = "what did I say about peanuts?"


def threads_of(found):
    return [each["thread"]["id"] for each in found]


@in_all_languages
def test_a_question_gets_its_passages(client, db):
    start(db, "dinner", "Good evening", "I'm allergic to peanuts", "Noted", user="mia")
    start(db, "current", QUESTION, user="mia")
    start(db, "theirs", "I grow peanuts", user="leo")
    request = {"question": QUESTION, "filter": {"user": "mia"}, "exclude_thread_id": "current"}

    (passage,) = client.recall(request=request)["passages"]
    assert (passage["thread"]["id"], passage["seq"], len(passage["turns"])) == ("dinner", "2", 3)
    assert "I'm allergic to peanuts" in passage["text"]
    (alone,) = client.recall(request=request | {"neighbours": 0})["passages"]
    assert texts_in(alone["turns"]) == ["I'm allergic to peanuts"]
    assert client.recall(request=request | {"max_tokens": 1}) == {}
    assert client.recall(request={"question": "quokka"}) == {}
    with refused("InvalidInput", "role"):
        client.recall(request=request | {"role": "nobody"})


@pytest.fixture(scope="module")
def semantic_db(tmp_path_factory):
    """Threads that are too large for one page, on a daemon that recalls by meaning too."""
    with (
        Endpoint() as endpoint,
        Serving(tmp_path_factory.mktemp("daemon"), endpoint.flags) as daemon,
        daemon.connect() as db,
    ):
        for name in "abcde":
            start(db, name, "I want my money back", metadata={"padding": "x" * 400_000})
        yield embedded(db)


@in_all_languages
def test_all_pages_come_with_the_notice_of_the_first(driver, semantic_db):
    client = driver.connect(environment(semantic_db))
    by_meaning = client.recall(request={"question": "refund"})
    by_words = client.recall(request={"question": "unspeakable money"})
    for found in (by_meaning, by_words):
        assert sorted(threads_of(found["passages"])) == list("abcde")
        assert [passage["rank"] for passage in found["passages"]] == list("12345")
    assert "notice" not in by_meaning
    assert "refused the question" in by_words["notice"]


@in_all_languages
def test_the_pages_of_a_search_give_each_thread_once(client, db):
    for number in range(7):
        start(db, str(number), "travel insurance")
    request = {"query": "travel insurance", "limit": 3}
    paged = [hit for skip in (0, 3, 6) for hit in client.search(request=request | {"offset": skip})]
    assert threads_of(paged) == threads_of(client.search(request=request | {"limit": 7}))
    assert sorted(threads_of(paged)) == list("0123456")
