"""Leases, watches and drafts."""

import time

from support.clients import said
from support.languages import refused, said_in


def test_a_lease_is_renewed_until_it_is_taken(client, chat):
    with chat.watch() as events:
        client.lock("chat", ttl_ms=2000)
        time.sleep(2.3)
        client.say("chat", text="still mine")
        assert [next(events).kind for _ in range(2)] == ["lease_changed", "appended"]
    chat.lock(preempt=True).release()
    with refused("LeaseLost"):
        client.await_loss()
    with refused("LeaseLost"):
        client.say("chat", text="too late")
    client.release()
    assert client.say("chat", text="without a lease")["seqs"] == ["2"], "FENCED"


def test_a_watch_resumes_and_ends_with_its_thread(driver, relay, chat):
    driver.watch("chat")
    for text in "abc":
        relay.cut_after(0)
        chat.append(said(text))
        assert said_in(driver.next()) == [text], "GAPLESS"
    assert relay.cuts == 3
    chat.delete()
    assert "deleted" in driver.next()
    assert driver.next() is None


def test_the_cursor_gives_what_was_not_yet_yielded(client, chat):
    cursor = client.read("chat")["cursor"]
    for text in "abc":
        chat.append(said(text))
    for text in "abc":
        client.watch("chat", key=cursor)
        assert said_in(client.next()) == [text], "GAPLESS"
        cursor = client.cursor()


def test_a_watch_of_the_namespace_outlives_a_thread(client, db, chat):
    client.watch()
    chat.delete()
    db.create("next")
    assert [client.next()["thread_id"] for _ in range(2)] == ["chat", "next"]


def test_a_watch_fails_where_it_is_made_and_can_be_cancelled(client, chat):
    with refused("NotFound"):
        client.watch("absent")
    with refused("Cancelled"):  # a slow machine is cancelled at the first
        client.watch("chat", cancel_ms=300)
        client.next()


def test_a_draft_is_seen_and_abandoned(client, chat):
    with chat.watch() as events:
        for text in ("Hel", "lo"):
            client.draft("chat", text=text)
            assert next(events).text == text
        client.abandon()
        assert next(events).draft_ended.cause == "abandoned"
    with refused("InvalidInput", "closed"):
        client.draft("chat", text="more")
