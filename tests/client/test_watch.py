import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import said, texts

import threadd
from threadd.client.sync.runtime import Channel


def next_of(events, kind):
    return next(event for event in events if event.kind == kind)


def test_a_watch_begins_at_the_call_and_ends_with_the_thread(db):
    chat = db.create()
    events = chat.watch()
    chat.append(said("hi"))
    assert texts(next(events).turns) == ["hi"]
    chat.state["k"] = [1]
    assert next(events).state == {"k": [1]}
    chat.update(title="New")
    assert next(events).thread.title == "New"
    chat.delete()
    assert [event.kind for event in events] == ["deleted"]


def test_the_cursor_follows_what_was_yielded(db):
    with db.watch() as events:
        start = events.cursor
    for name in "abc":
        db.create(name)
    with db.watch(cursor=start) as events:
        assert events.cursor == start
        assert next(events).thread_id == "a"
    with db.watch(cursor=events.cursor) as events:
        assert [next(events).thread_id for _ in range(2)] == ["b", "c"]


def test_a_quiet_watch_ends_on_its_timeout_and_can_go_on(db):
    with db.watch(timeout=0.05) as events:
        assert list(events) == []
        db.create("late")
        while not (seen := list(events)):
            pass
        assert [event.thread_id for event in seen] == ["late"]


@pytest.mark.parametrize("closing", ["watch", "client"])
def test_closing_ends_a_watch_in_another_thread(db, closing):
    events = db.watch()
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(list, events)
        (events if closing == "watch" else db).close()
        assert watching.result() == []


def test_watches_resume_across_a_crash(own_daemon):
    def collect(events):
        seqs = []
        for event in events:
            seqs += [turn.seq for turn in event.turns]
            if seqs[-1:] == [40]:
                return seqs

    with ThreadPoolExecutor() as pool, own_daemon.connect(retry_for=60) as db:
        chat = db.create()
        watchers = [pool.submit(collect, events) for events in (chat.watch(), db.watch())]
        for number in range(40):
            chat.append(said(str(number)))
            if number == 20:
                own_daemon.kill()
                own_daemon.start()
        assert [watcher.result(60) for watcher in watchers] == [list(range(1, 41))] * 2, "GAPLESS"


def test_a_draft_is_seen_until_its_turn_arrives(db):
    chat = db.create()
    with chat.lock(), chat.watch() as events, chat.draft(author="bot") as reply:
        reply.reasoning("hm")
        assert next(events).draft_grew.deltas[0].reasoning == "hm"
        reply.tool_call("c1", "pay", "{")
        assert next(events).draft_grew.deltas[0].tool_call.name == "pay"
        reply.text("Done")
        assert next(events).text == "Done"
        chat.append(said("Done", "assistant"))
        assert next_of(events, "draft_ended").draft_ended.cause == "appended"


def test_a_draft_without_a_turn_is_abandoned(db):
    chat = db.create()
    with chat.watch(timeout=5) as events:
        with chat.draft() as reply:
            reply.text("Well")
            assert next(events).text == "Well"
        assert next(events).draft_ended.cause == "abandoned"
    with pytest.raises(threadd.InvalidInput, match="closed"):
        reply.text("more")


def test_a_silent_publisher_shows_that_it_lives(db, monkeypatch):
    chat, call, beats = db.create(), Channel.call, threading.Semaphore(0)

    def with_a_short_timeout(channel, request, timeout):
        reply = call(channel, request, timeout)
        reply.timeout.FromMilliseconds(30)
        if request.offset == 1 and not request.deltas:
            beats.release()
        return reply

    monkeypatch.setattr(Channel, "call", with_a_short_timeout)
    with chat.draft() as reply:
        reply.text("Let me think")
        assert all(beats.acquire(timeout=60) for _ in range(3))


@pytest.mark.slow
def test_a_draft_is_sent_again_after_a_crash(own_daemon):
    with own_daemon.connect(retry_for=60) as db:
        chat = db.create()
        with chat.watch() as events, chat.draft() as reply:
            reply.text("one")
            assert next(events).text == "one"
            own_daemon.kill()
            reply.text(" two")
            own_daemon.start()
            assert next(events).draft_ended.cause == "interrupted"
            reply.text(" three")
            text = ""
            while not text.endswith("three"):
                text += next(events).text
            assert text == "one two three"


def test_a_long_draft_goes_on_after_a_restart(own_daemon):
    with own_daemon.connect(retry_for=60) as db:
        chat = db.create()
        with chat.draft() as reply:
            for _ in range(3):
                reply.text("x" * 600_000)
            own_daemon.stop()
            reply.text("y" * 2_000_000)  # This would be refused if the daemon were up.
            own_daemon.start()
            with chat.watch(timeout=60) as events:
                reply.text("end")
                seen = ""
                while not seen.endswith("end"):
                    seen += next(events).text
    assert seen.endswith("x" * 600_000 + "end")
