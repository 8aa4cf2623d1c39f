"""The inbox, and what becomes of accepted turns when a lease ends."""

import pytest
from support.clients import said, texts
from support.languages import (
    ALL_LANGUAGES,
    Refusal,
    environment,
    in_all_languages,
    refused,
    said_in,
    texts_in,
)

from threadd import v1


def waiting(client):
    return [thread["id"] for thread in client.list(request={"filter": {"waiting": True}})]


@in_all_languages
def test_each_accepts_what_all_enqueued(client, drivers, db, chat):
    db.create("idle")
    client.watch("chat")
    client.lock("chat")
    for name in ALL_LANGUAGES:
        other = drivers(name)
        if other is not client:
            other.connect(environment(db))
        assert other.enqueue_text("chat", text=name)["added"] == "1"
    assert texts_in(client.inbox("chat")) == ALL_LANGUAGES
    assert waiting(client) == ["chat"]

    accepted = client.accept("chat")
    assert texts_in(accepted["turns"]) == texts(chat.turns()) == ALL_LANGUAGES, "DELIVERED"
    assert (accepted["head"], accepted["unanswered"]) == (chat.info().head, True)
    assert client.inbox("chat") == waiting(client) == []
    _, *enqueued, moved = [client.next() for _ in range(len(ALL_LANGUAGES) + 2)]
    assert {event["enqueued"]["count"] for event in enqueued} == {"1"}
    assert (said_in(moved), moved["appended"]["accepted"]) == (ALL_LANGUAGES, True)

    assert client.accept("chat") == accepted | {"turns": []}
    reply = v1.Turn(role="assistant", parts=[v1.Part(text="Hello")])
    client.append("chat", request=v1.AppendRequest(turns=[reply]))
    assert not client.accept("chat")["unanswered"]


@in_all_languages
def test_only_accepting_needs_the_lease(client, chat):
    client.lock("chat")
    with chat.lock(preempt=True):
        with refused("LeaseLost"):
            client.accept("chat")
        client.enqueue_text("chat", text="still heard")
        client.release()
        with refused("Locked"):
            client.accept("chat")
    assert texts(chat.inbox()) == ["still heard"]


@in_all_languages
def test_a_repeat_takes_effect_once(client, chat):
    chat.append(said("earlier"))
    first, other = ({"id": "m1", "role": "user", "parts": [{"text": text}]} for text in "ab")
    client.enqueue("chat", request={"turns": [first]})
    with refused("Conflict", "TURN_ID_REUSED"):
        client.enqueue("chat", request={"turns": [other]})
    skipped = client.enqueue("chat", request={"turns": [other], "skip_reused_ids": True})
    assert skipped == {"inbox_count": "1"}
    accepted = client.accept("chat", request={"request_id": "mine"})
    chat.enqueue(said("later"))
    assert client.accept("chat", request={"request_id": "mine"}) == accepted, "ONCE"
    assert (texts_in(accepted["turns"]), texts(chat.inbox())) == (["a"], ["later"])


def test_a_long_inbox_resumes(driver, relay, chat):
    contents = [letter * 200_000 for letter in "abcdefghijkl"]
    chat.enqueue(*map(said, contents))
    relay.cut_after(2_000_000)
    assert texts_in(driver.inbox("chat")) == contents
    assert relay.cuts == 1
    assert texts_in(driver.accept("chat")["turns"]) == contents


@in_all_languages
@pytest.mark.parametrize("failed", [False, True])
def test_a_release_says_whether_the_holder_failed(client, chat, failed):
    chat.enqueue(said("Hi"))
    client.lock("chat")
    client.accept("chat")
    client.release(failed=failed)
    assert (chat.info().is_running, chat.info().waiting) == (False, failed)


@in_all_languages
def test_work_that_fails_is_offered_again(client, chat):
    chat.enqueue(said("Hi"))
    for ending in ("fail", "crash"):
        with pytest.raises(Refusal, match="the model is down"):
            client.work("chat", key=ending)
        assert (chat.info().is_running, waiting(client)) == (False, ["chat"])
    client.work("chat", key="")
    assert (chat.info().is_running, waiting(client)) == (False, [])


@in_all_languages
def test_work_that_a_close_interrupts_is_offered_again(client, chat):
    chat.enqueue(said("Hi"))
    client.lock("chat")
    client.accept("chat")
    client.close()
    assert (chat.info().is_running, chat.info().waiting) == (False, True)


def test_work_is_told_that_its_lease_is_lost(client, chat):
    chat.enqueue(said("Hi"))
    with chat.watch() as events:
        client.begin("work", "chat", key="hang", ttl_ms=2000)
        next(event for event in events if event.appended)
    with chat.lock(preempt=True), refused("LeaseLost"):
        client.finish()
