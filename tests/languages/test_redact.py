"""Redact, and the warning of an Erase without a name."""

from support.clients import said
from support.languages import in_all_languages, refused

pytestmark = in_all_languages

CARD = "4111 1111 1111 1111"


def texts(chat):
    return [turn.text for turn in chat.turns()]


def test_a_text_or_a_turn_leaves_one_thread_without_its_lease(client, db, chat):
    other = db.create("other")
    for thread in (chat, other):
        thread.append(said(f"Card {CARD}"), said("My address"))
    with chat.lock():
        (rehearsed,) = client.redact("chat", request={"texts": [CARD], "dry_run": True})
        assert texts(chat) == texts(other)
        (found,) = client.redact("chat", request={"texts": [CARD]})
        for each in (rehearsed, found):
            assert (each["scope"], each["seqs"]) == ({"thread_id": "chat"}, ["1"])
        client.redact("chat", request={"turn": 2})
    assert texts(chat) == ["Card [REDACTED]", "[REDACTED]"]
    assert texts(other) == [f"Card {CARD}", "My address"]
    assert client.redact("chat", request={"texts": [CARD]}) == []


def test_texts_leave_the_threads_that_pass_a_filter(client, db):
    for user in ("ann", "bob"):
        db.create(user, user=user).append(said(f"{CARD} or hunter2"))
    db.user("ann").put_artifact(b"hunter2", name="notes.txt")
    found = client.redact(request={"texts": [CARD, "hunter2"], "filter": {"user": "ann"}})
    assert sorted(len(each.get("left", ())) for each in found) == [0, 1]
    assert texts(db.thread("ann")) == ["[REDACTED] or [REDACTED]"]
    assert texts(db.thread("bob")) == [f"{CARD} or hunter2"]
    with refused("InvalidInput"):
        client.redact(request={"texts": ["ab"]})


def test_erasing_the_empty_user_warns(client, db):
    db.create("nobody's")
    client.erase(request={"user": "ann"})
    assert client.warnings() == []
    assert client.erase(request={"user": ""}) == {"threads": "1"}
    (warning,) = client.warnings()
    assert "every thread that has no user" in warning
