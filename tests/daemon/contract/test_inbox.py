"""The inbox: enqueue, accept, and finding the threads that need a worker."""

from datetime import timedelta

import pytest
from support.clients import refused, said, texts, thread_of, wait_until
from support.turns import call, file, reasoning, turn

import threadd
from threadd import v1


@pytest.fixture
def chat(db):
    return thread_of(db, "one", id="chat")


def waiting(db):
    return [info.id for info in db.list(waiting=True)]


def accept_and_die(db, *turns):
    """Returns once the lease has lapsed."""
    token = db.call(v1.LockRequest(thread_id="chat", ttl=timedelta(seconds=1))).lease.token
    fields = {"thread_id": "chat", "lease_token": token}
    with db.thread("chat").watch() as events:
        db.batch([v1.AcceptRequest(**fields), v1.AppendRequest(turns=turns, **fields)], atomic=True)
        next(event for event in events if event.lease_changed)


def test_enqueue_needs_no_lease_and_accept_moves_all_in_order(db, chat):
    front_end = db.thread("chat")
    with chat.lock():
        before = chat.info()
        assert front_end.enqueue(said("two"), said("three")).inbox_count == 2
        assert front_end.enqueue(said("four")).added == 1
        after, queued = chat.info(), front_end.inbox()
        assert (after.head, after.version, after.inbox_count) == (before.head, before.version, 3)
        assert [(t.seq, t.text) for t in queued] == [(0, "two"), (0, "three"), (0, "four")]
        with refused("LOCKED"):
            front_end.accept()

        accepted = chat.accept()
        assert [(t.seq, t.text) for t in accepted] == [(2, "two"), (3, "three"), (4, "four")]
        assert [t.created_at for t in accepted] == [t.created_at for t in queued]
        assert [t.native for t in accepted] == [t.native for t in queued]
        assert accepted.head == chat.info().head != before.head
        assert chat.inbox() == chat.accept() == []
    assert texts(chat.turns()) == ["one", "two", "three", "four"]


def test_a_turn_takes_effect_when_it_is_accepted(db):
    chat = db.create()
    spent = {"input_tokens": 3}
    chat.enqueue(threadd.Turn.new(said("Lost bag"), usage=spent, state_delta={"topic": "bag"}))
    assert (chat.info().title, chat.state.read(), list(db.search("bag"))) == ("", {}, [])
    chat.accept()
    info = chat.info()
    assert (info.title, info.usage.input_tokens, chat.state["topic"]) == ("Lost bag", 3, "bag")
    assert [hit.thread.id for hit in db.search("bag")] == [chat.id]


def test_a_redelivered_message_enters_once(chat):
    message = turn("user", "two", id="m2")
    assert [chat.enqueue(message, message).added, chat.enqueue(message).added] == [1, 0]
    for _ in ("in the inbox", "in the history"):
        with refused("TURN_ID_REUSED", "'m2'"):
            chat.enqueue(said("fine"), turn("user", "other", id="m2"))
        assert chat.enqueue(turn("user", "other", id="m2"), skip_reused_ids=True).added == 0
        chat.accept()
        assert chat.enqueue(message).added == 0
    assert texts(chat.turns()) == ["one", "two"]


def test_an_id_that_was_appended_meanwhile_blocks_nothing(chat):
    chat.enqueue(turn("user", "same", id="a"), turn("user", "queued", id="b"), said("last"))
    chat.append(turn("user", "same", id="a"), turn("user", "appended", id="b"))
    assert [(t.id, t.text) for t in chat.accept()] == [("", "queued"), ("", "last")]


def test_a_retried_accept_returns_the_same_turns(chat):
    chat.enqueue(said("two"))
    first = chat.accept(request_id="once")
    chat.enqueue(said("three"))
    assert chat.accept(request_id="once") == first
    assert texts(chat.inbox()) == ["three"]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"content": "no role"}, "INVALID_INPUT"),
        (turn("user", "x", replaces=v1.Range(first=1, last=1)), "INVALID_INPUT"),
        (turn("user", "x", annotations={"rating": "1"}), "INVALID_INPUT"),
        (turn("user", file(artifact_id="0" * 32)), "ARTIFACT_NOT_FOUND"),
    ],
)
def test_what_could_not_be_accepted_is_refused_at_once(chat, bad, reason):
    with refused(reason):
        chat.enqueue(said("good"), bad)
    assert chat.inbox() == []


def test_an_enqueued_turn_keeps_its_artifact(db, chat):
    photo = chat.put_artifact(b"photo")
    chat.enqueue(turn("user", file(artifact_id=photo.id)))
    chat.release_artifact(photo.id)
    wait_until(lambda: not db.stats().freeing)
    chat.accept()
    assert chat.get_artifact(photo.id) == b"photo"


def test_deleting_the_thread_frees_the_artifacts_of_its_inbox(db, chat):
    photo = chat.put_artifact(b"photo")
    chat.enqueue(turn("user", file(artifact_id=photo.id), id="m"))
    chat.delete()
    with refused("ARTIFACT_NOT_FOUND"):
        db.get_artifact(short_code=photo.short_code)
    assert waiting(db) == db.create("chat").inbox() == []


def test_a_large_inbox_is_read_in_pages(chat):
    sent = [letter * 600_000 for letter in "abc"]
    chat.enqueue(*map(said, sent))
    assert texts(chat.inbox()) == texts(chat.accept()) == sent


def test_a_fork_does_not_get_it_and_a_truncation_keeps_it(db, chat):
    chat.enqueue(said("two"))
    assert chat.fork().inbox() == []
    chat.truncate(keep=0)
    assert (waiting(db), texts(chat.accept())) == (["chat"], ["two"])


def test_watchers_see_it_come_and_go(db, chat):
    start = chat.turns().cursor
    with db.watch() as events:
        chat.enqueue(said("two"), said("three"))
        assert texts(next(events).inbox) == ["two", "three"]
    chat.accept()
    with chat.watch(cursor=start) as events:
        came, went = next(events), next(events)
    assert (came.kind, came.enqueued.count, came.inbox) == ("enqueued", 2, [])
    assert (went.appended.accepted, texts(went.turns)) == (True, ["two", "three"])


def test_watchers_see_it_emptied_by_an_accept_that_adds_nothing(chat):
    message = turn("user", "two", id="m2")
    chat.enqueue(message)
    chat.append(message)
    with chat.watch() as events:
        assert chat.accept() == chat.accept() == []
        chat.state["done"] = True
        emptied = next(events)
        assert emptied.kind == "updated", "GAPLESS"
        assert (emptied.updated.fields, emptied.thread.inbox_count) == (["inbox_count"], 0)
        assert next(events).kind == "state_changed"


def test_waiting_threads_are_listed(db, chat):
    db.create("idle")
    db.create("other", user="mia").enqueue(said("hi"))
    chat.enqueue(said("two"))
    assert sorted(waiting(db)) == ["chat", "other"]
    assert [info.id for info in db.list(waiting=True, user="mia")] == ["other"]
    assert [info.id for info in db.list(waiting=False)] == ["idle"]
    with chat.lock():
        assert chat.accept().unanswered
        assert waiting(db) == ["other"]
    assert (waiting(db), chat.info().unanswered) == (["other"], False)


def test_a_thread_whose_holder_died_in_mid_reply_waits_again(db, chat):
    chat.enqueue(said("two"))
    accept_and_die(db, turn("assistant", "Let me look.", call("c1")))
    assert waiting(db) == ["chat"]
    chat.lock().release()  # A holder that accepts nothing takes nothing on.
    assert waiting(db) == ["chat"]
    with chat.lock():
        accepted = chat.accept()
        assert (accepted, accepted.unanswered, waiting(db)) == ([], True, [])
        chat.append(said("Found it.", "assistant"))
        assert not chat.accept().unanswered


@pytest.mark.slow
def test_a_holder_that_died_after_its_answer_leaves_nothing_to_do(db, chat):
    chat.enqueue(said("two"))
    accept_and_die(db, turn("assistant", "Done."))
    assert waiting(db) == []


def test_a_holder_that_raises_leaves_the_thread_waiting(db, chat):
    chat.enqueue(said("two"))
    with pytest.raises(ZeroDivisionError), chat.lock():
        len(chat.accept()) / 0
    assert waiting(db) == ["chat"]


@pytest.mark.parametrize(
    ("appends", "is_answered"),
    [
        ([[turn("assistant", "Let me look."), turn("assistant", call("c"))]], False),
        ([[turn("assistant", "Let me look.")], [turn("assistant", call("c"))]], False),
        ([[turn("assistant", reasoning("Hm"))]], False),
        ([[turn("assistant", "So far", replaces=v1.Range(first=1, last=1))]], False),
        ([[turn("assistant", call("c")), turn("assistant", "Found.")]], True),
        ([[said("", "assistant")], [turn("event", "logged")]], True),
        ([[turn("assistant")]], True),
    ],
)
def test_what_ends_a_reply(chat, appends, is_answered):
    chat.enqueue(said("two"))
    with chat.lock():
        chat.accept()
        for turns in appends:
            chat.append(*turns)
        assert chat.accept().unanswered != is_answered


@pytest.mark.parametrize(
    ("roles", "is_due"),
    [
        (["assistant"], False),
        (["event"], False),
        (["user", "assistant"], False),
        (["user", "event"], True),
    ],
)
def test_only_what_asks_for_a_reply_is_unanswered(chat, roles, is_due):
    chat.enqueue(*(turn(role, "text") for role in roles))
    with chat.lock():
        assert chat.accept().unanswered == chat.info().unanswered == is_due
        chat.truncate(keep=0)
        assert not chat.info().unanswered


def test_the_stop_button_leaves_nothing_to_take_up(db, chat):
    chat.enqueue(said("two"))
    with chat.lock():
        chat.accept()
        db.thread("chat").lock(preempt=True).release()
    assert waiting(db) == []


@pytest.mark.slow
def test_a_full_inbox_refuses_more_until_it_is_accepted(daemon_on):
    flags = "--max-inbox-turns", "2", "--max-request-bytes", "1000000"
    with daemon_on("memory", *flags) as daemon, daemon.connect() as db:
        for filling, limit in (["a", "b"], "max_inbox_turns"), (["a" * 300_000], "max_request"):
            chat = db.create()
            chat.enqueue(*map(said, filling))
            with refused("LIMIT_EXCEEDED", limit):
                chat.enqueue(said(filling[0]))
            assert texts(chat.accept()) == filling
            assert chat.enqueue(said(filling[0])).added == 1
