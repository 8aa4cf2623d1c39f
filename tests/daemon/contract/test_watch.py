"""Watch, WatchAll and Publish."""

import os
from itertools import islice

import pytest
from support.clients import refused, said, texts, thread_of, wait_until

from threadd import CursorExpired, Turn, v1


def take(watch, count):
    events = list(islice(watch, count))
    assert len(events) == count
    return events


def kinds(events):
    return " ".join(event.kind for event in events)


def publish(db, chat, *fragments, **fields):
    deltas = [v1.Delta(text=fragment) for fragment in fragments]
    db.call(v1.PublishRequest(thread_id=chat.id, draft_id="d", deltas=deltas, **fields))


def test_each_kind_of_change_arrives_live_and_by_replay(db):
    chat = db.create()
    start = chat.turns().cursor
    with chat.watch(timeout=60) as live:
        chat.append(said("one"), said("two"))
        assert texts(next(live).turns) == ["one", "two"]
        chat.truncate(pop=1)
        assert next(live).truncated.range == v1.Range(first=2, last=2)
        chat.update(title="new")
        assert next(live).thread.title == "new"
        chat.state["k"] = [1]
        assert next(live).state == {"k": [1]}
        chat.lock().release()
        assert [event.lease_changed.change for event in take(live, 2)] == ["acquired", "released"]
        chat.fork(id="fork")
        assert next(live).forked == v1.Forked(fork_id="fork", at=1)
        chat.delete()
        assert kinds(live) == "deleted"
    assert kinds(chat.watch(cursor=start)) == (
        "appended truncated updated state_changed lease_changed lease_changed forked deleted"
    )


def test_every_events_cursor_gives_exactly_the_rest(db):
    with db.watch(timeout=60) as watch:
        for number in range(3):
            thread_of(db, "hi", id=str(number))
        db.user("mia").state["k"] = 1
        events = take(watch, 7)
    assert events[-1].state_changed.scope.user.user == "mia"
    for index, event in enumerate(events, 1):
        with db.watch(cursor=event.cursor, timeout=60) as resumed:
            rest = [event.cursor for event in take(resumed, 7 - index)]
        assert rest == [event.cursor for event in events[index:]], "GAPLESS"


def test_a_watch_sees_its_own_thread_and_namespace_only(daemon, db, namespace):
    chat = db.create("chat")
    with chat.watch(timeout=60) as one, db.watch(timeout=60) as all:
        with daemon.connect(namespace=namespace + "2") as other:
            thread_of(other, "elsewhere", id="chat")
        db.create("neighbour")
        chat.append(said("here"))
        assert texts(next(one).turns) == ["here"]
        assert [event.thread_id for event in take(all, 2)] == ["neighbour", "chat"]


def test_turns_that_are_gone_replay_as_a_removed_range(db):
    chat = db.create()
    start = chat.turns().cursor
    chat.append(said("kept"), said("cut"))
    chat.append(said("instead"), keep=1)
    with chat.watch(cursor=start, timeout=60) as watch:
        kept, cut, truncated, instead = take(watch, 4)
    assert (texts(kept.turns), texts(instead.turns)) == (["kept"], ["instead"])
    assert cut.appended == v1.Appended(range=v1.Range(first=2, last=2), removed=True)
    assert truncated.kind == "truncated"


def test_a_cursor_never_follows_a_recreated_id(db):
    chat = db.create("chat")
    start = chat.turns().cursor
    chat.delete()
    thread_of(db, "another life", id="chat")
    assert kinds(chat.watch(cursor=start)) == "deleted"


def test_a_foreign_or_broken_cursor_is_refused(db):
    chat = db.create()
    for cursor in (db.create().turns().cursor, "nonsense"):
        with refused("INVALID_INPUT", "cursor"):
            chat.watch(cursor=cursor)


def test_a_stalled_watcher_stops_no_writer_and_misses_nothing(db):
    chat = db.create()
    written = [os.urandom(200_000).hex() for _ in range(30)]
    with chat.watch(timeout=60) as stalled:
        for start in range(0, 30, 10):
            chat.append(*(Turn.new(role="event", text=text) for text in written[start:][:10]))
        seen, cursors = [], []
        while len(seen) < len(written):
            event = next(stalled)
            assert event.proto.ByteSize() < 1.1 * 2**20
            seen += texts(event.turns)
            cursors.append((event.cursor, len(seen)))
    assert seen == written, "GAPLESS"
    mid_append, delivered = cursors[0]
    with chat.watch(cursor=mid_append, timeout=60) as resumed:
        assert next(resumed).appended.range.first == delivered + 1, "GAPLESS"


def test_a_cursor_older_than_the_log_is_told_so(daemon_on, store_kind):
    with daemon_on(store_kind, "--log-retention", "1s") as daemon, daemon.connect() as db:
        chat = db.create()
        old = chat.turns().cursor
        chat.append(said("missed"))

        def expired():
            try:
                with chat.watch(cursor=old, timeout=60) as watch:
                    assert texts(next(watch).turns) == ["missed"], "GAPLESS"
            except CursorExpired:
                return True

        wait_until(expired)
        with chat.watch(cursor=chat.turns().cursor, timeout=60) as watch:
            chat.append(said("seen"))
            assert texts(next(watch).turns) == ["seen"]


def test_a_late_joiner_gets_the_reply_so_far_and_then_its_end(db):
    chat = db.create()
    publish(db, chat, "Your ", "flight ")
    with chat.watch(timeout=60) as watch:
        assert next(watch).text == "Your flight "
        publish(db, chat, "flight ", "moved", offset=1)  # a retry that overlaps
        assert next(watch).text == "moved"
        chat.append(said("Your flight moved", "assistant"))
        ended, appended = take(watch, 2)
    assert (appended.kind, ended.draft_ended.cause) == ("appended", "appended")
    with chat.watch(timeout=60) as later:
        chat.update(title="marker")
        assert next(later).kind == "updated"


def test_each_reply_is_whole_and_ends_as_appended_though_all_have_one_id(db):
    chat = db.create()
    with chat.watch(timeout=60) as watch:
        for reply in ["One two three", "One two three four five", "Yes"] * 3:
            with chat.draft(id="reply") as draft:
                for word in reply.split():
                    draft.text(word)
                chat.append(said(reply, "assistant"))
            seen = ""
            while (event := next(watch)).kind == "draft_grew":
                seen += event.text
            assert (seen, event.draft_ended.cause) == (reply.replace(" ", ""), "appended")
            assert next(watch).kind == "appended"


def test_a_start_that_arrives_after_later_deltas_is_kept_for_late_joiners(db):
    chat = db.create()
    publish(db, chat, "c", offset=2)
    publish(db, chat, "a", "b", "c", "d")
    with chat.watch(timeout=60) as watch:
        event = next(watch)
    assert (event.text, event.draft_grew.gap) == ("abcd", False)


@pytest.mark.parametrize("how", ["given up", "preempted"])
def test_watchers_are_told_of_an_abandoned_draft(db, how):
    chat = db.create()
    token = db.call(v1.LockRequest(thread_id=chat.id)).lease.token
    with chat.watch(timeout=5) as watch:  # less than a silent publisher is given
        publish(db, chat, "half a", lease_token=token)
        assert next(watch).text == "half a"
        if how == "given up":
            publish(db, chat, abandon=True, lease_token=token)
        else:
            chat.lock(preempt=True).release()
        ended = next(event for event in watch if event.draft_ended)
    assert ended.draft_ended.cause == "abandoned"


def test_the_reply_so_far_is_bounded(db):
    chat = db.create()
    for offset in range(8):
        publish(db, chat, str(offset) * 300_000, offset=offset)
    with chat.watch(timeout=60) as watch:
        event = next(watch)
    assert event.draft_grew.gap
    assert event.text.endswith("7" * 300_000)
    assert len(event.text) <= 2**20
