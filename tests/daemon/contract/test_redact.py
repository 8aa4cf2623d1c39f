"""Redact: what it rewrites, what it keeps, and whom it tells."""

import json

import pytest
from support.clients import refused, said, texts, thread_of
from support.turns import call, file, native, result, turn

import threadd
from threadd import v1

CARD = "4111 1111 1111 1111"
GONE = "[REDACTED]"


def summary(redactions):
    return {
        each.scope.thread_id or each.scope.WhichOneof("owner"): (each.seqs, sorted(each.places))
        for each in redactions
        if each.seqs or each.places
    }


def left(redactions):
    return [what for each in redactions for what in each.left]


def found(db, query):
    return sorted(hit.thread.id for hit in db.search(query))


@pytest.fixture
def chat(db):
    chat = db.create("chat", user="mia")
    arguments = json.dumps({"card": CARD})
    charge = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    chat.append(
        threadd.Turn.new(
            said(f"Please charge my only working credit card, which is {CARD}"), id="q"
        ),
        threadd.Turn.new({"role": "assistant", "tool_calls": [charge]}, usage={"input_tokens": 7}),
        {"role": "tool", "tool_call_id": "c1", "content": "paid"},
        said("Done.", "assistant"),
    )
    return chat


def test_the_text_goes_and_all_else_stays(db, chat):
    before, turns = chat.info(), chat.turns().all()
    assert (found(db, "4111"), before.title[-5:]) == (["chat"], "4111…")
    with db.thread("chat").lock():
        assert summary(chat.redact(CARD)) == {"chat": ([1, 2], [])}

    after, redacted = chat.info(), chat.turns().all()
    assert "4111" not in repr((after.proto, [each.proto for each in redacted]))
    assert redacted[0].text == after.first_message == turns[0].text.replace(CARD, GONE)
    assert redacted[0].native == turns[0].native.replace(CARD.encode(), GONE.encode())
    assert [(t.seq, t.id, t.usage, t.created_at) for t in redacted] == [
        (t.seq, t.id, t.usage, t.created_at) for t in turns
    ]
    assert [t.redacted for t in redacted] == [True, True, False, False]
    assert (after.usage, after.updated_at) == (before.usage, before.updated_at)
    assert after.head != before.head
    assert (found(db, "4111"), found(db, "credit")) == ([], ["chat"])
    context = chat.context("anthropic")
    assert (context["messages"][1]["content"][0]["input"], context.repairs) == ({"card": GONE}, [])
    assert chat.redact(CARD) == []


def test_a_dry_run_reports_the_same_and_changes_nothing(db, chat):
    chat.state.update({"card": CARD, "user:card": CARD})
    chat.records.put("r", CARD.encode())
    chat.enqueue(said(CARD))
    chat.annotate(1, "note", CARD)
    before = chat.info(), chat.turns().all(), chat.state.read(), chat.inbox()
    rehearsed = summary(db.redact(CARD, dry_run=True))
    assert (chat.info(), chat.turns().all(), chat.state.read(), chat.inbox()) == before
    assert rehearsed == summary(db.redact(CARD))
    assert rehearsed["chat"] == ([1, 2], ["annotations", "inbox", "records", "state"])
    assert rehearsed["user"] == ([], ["state"])


def test_forks_lose_their_copies_and_their_own_turns_are_named(db, chat):
    chat.update(summary=f"Pays with {CARD}")
    chat.fork(0, id="early")
    late = chat.fork(id="late")
    late.append(said(f"Again: {CARD}"))
    sibling = thread_of(db, CARD, id="unrelated")
    redactions = chat.redact(CARD)
    assert summary(redactions) == {
        "chat": ([1, 2], ["fields"]),
        "early": ([], ["fields"]),
        "late": ([1, 2], ["fields"]),
    }
    assert left(redactions) == ["turn 5, which is in no thread that was asked for"]
    assert [CARD in text for text in texts(late.turns())] == [False] * 4 + [True]
    assert (texts(sibling.turns()), found(db, "4111")) == ([CARD], ["late", "unrelated"])


def test_redacting_a_fork_reaches_the_source_that_shares_the_turn(db, chat):
    chat.state["card"] = CARD
    chat.fork(1, id="fork").redact(CARD)
    assert (CARD in next(chat.turns()).text, chat.state["card"]) == (False, GONE)


def test_earlier_state_is_redacted_too(db):
    chat = db.create("chat", state={f"filler{n}": n for n in range(40)})
    chat.append(turn("user", "a", state_delta={"card": json.dumps([CARD] * 20)}), said("b"))
    chat.state.update({"card": "gone", f"seen {CARD}": True})
    chat.append(said("c"))
    chat.redact(CARD)
    chat.append(said("d"))
    assert chat.fork(1).state["card"] == next(chat.turns()).state_delta["card"] == [GONE] * 20
    assert chat.fork(2).state[f"seen {GONE}"] is chat.state[f"seen {GONE}"] is True


def test_a_filter_chooses_threads_and_their_users_own_data(db):
    for user in ("ann", "bob"):
        thread_of(db, CARD, id=user, user=user)
        db.user(user, app="other").records.put("memory", json.dumps({"card": CARD}).encode())
    db.state["card"] = CARD
    assert summary(db.redact(CARD, user="ann")) == {"ann": ([1], []), "user": ([], ["records"])}
    assert summary(db.redact(CARD)).keys() == {"bob", "user", "namespace"}


def test_watchers_and_other_clients_caches_learn_of_it(daemon, db, chat):
    with daemon.connect(namespace=db.namespace) as other:
        theirs = other.thread("chat")
        start = other.watch().cursor
        assert CARD in next(theirs.turns()).text
        with chat.draft() as draft, theirs.watch(cursor=start) as events:
            draft.text(CARD[:8])
            draft.text(CARD[8:])
            chat.redact(CARD)
            assert next(event for event in events if event.redacted).redacted.seqs == [1, 2]
            with theirs.watch() as late:
                grew = next(late).draft_grew
        assert (grew.gap, grew.deltas) == (True, [])
        assert CARD not in next(theirs.turns()).text


def test_a_message_that_is_sent_again_stays_redacted(chat):
    original, waiting = next(chat.turns()), turn("user", CARD, id="later")
    chat.enqueue(waiting)
    chat.redact(CARD)
    assert chat.append(original).added == chat.enqueue(original, waiting).added == 0
    assert texts(chat.accept()) == [GONE]
    assert chat.enqueue(waiting).added == 0


def test_what_it_cannot_rewrite_is_named_without_the_text(db):
    chat = db.create(f"about {CARD}")
    statement = chat.put_artifact(f"card: {CARD}".encode())
    chat.put_artifact(b"innocent")
    chat.records.put("sealed", bytes(range(128, 256)))
    chat.records.put(CARD, b"")
    chat.append(turn("user", file(inline=CARD.encode()), id="fine"), turn("user", "x", id=CARD))
    assert sorted(left(chat.redact(CARD))) == [
        "an id or a tool's name, in turn 2",
        "an inline file, in turn 1",
        f"the artifact {statement.id}",
        f"the record '{GONE}', which has it in its key",
        "the record 'sealed', which cannot be read whole",
        "the thread's id",
    ]


def test_a_whole_turn_keeps_its_calls_and_releases_its_artifacts(db):
    chat = db.create("chat")
    photo = chat.put_artifact(b"a photo of the card")
    chat.append(
        turn("user", "Here is a photo of my card", file(artifact_id=photo.id)),
        turn("assistant", "Paying", call("c1", "pay", json.dumps({"card": CARD}))),
        turn("tool", result("c1", f"charged {CARD}")),
    )
    chat.update(summary="Here is a photo of my card")
    fork = chat.fork()
    for position in (1, 2, 3):
        chat.redact(turn=position)
    assert texts(fork.turns()) == [f"{GONE}\n{GONE}", GONE, GONE]
    assert (fork.info().summary, "card" in fork.info().title) == (GONE, False)
    assert (chat.artifacts().all(), chat.context().repairs) == ([], [])
    with refused("ARTIFACT_NOT_FOUND"):
        db.get_artifact(short_code=photo.short_code)


def test_changed_thinking_loses_the_signature_that_holds_it_encrypted(db):
    thought = {"type": "thinking", "thinking": f"Use {CARD}", "signature": "c2VhbGVk"}
    chat = thread_of(db, "pay")
    reply = {"role": "assistant", "content": [thought, {"type": "text", "text": "Paid"}]}
    chat.append(native("anthropic", reply), said("thanks"))
    chat.redact(CARD)
    assert "c2VhbGVk" not in repr([each.proto for each in chat.turns()])
    assert chat.context("anthropic")["messages"][1]["content"] == [{"type": "text", "text": "Paid"}]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "INVALID_INPUT"),
        ({"texts": [CARD], "turn": 1}, "INVALID_INPUT"),
        ({"texts": [CARD], "filter": {"user": "mia"}}, "INVALID_INPUT"),
        ({"texts": [" a "]}, "INVALID_INPUT"),
        ({"texts": ["DACT"]}, "INVALID_INPUT"),
        ({"turn": 9}, "OUT_OF_RANGE"),
        ({"turn": 1, "thread_id": ""}, "INVALID_INPUT"),
        ({"texts": [CARD], "thread_id": "none"}, "THREAD_NOT_FOUND"),
    ],
)
def test_a_bad_request_is_refused_without_quoting_the_text(db, chat, fields, reason):
    with refused(reason) as failed:
        db.stream(v1.RedactRequest(**{"thread_id": "chat"} | fields)).all()
    assert CARD not in str(failed.value)
    assert chat.info().redacted_up_to is None


def test_thinking_that_was_written_before_a_redaction_is_not_sent_back(db):
    def reply(text):
        thought = {"type": "thinking", "thinking": "Hm", "signature": text}
        return native(
            "anthropic", {"role": "assistant", "content": [thought, {"type": "text", "text": text}]}
        )

    chat = thread_of(db, CARD)
    chat.append(reply("before"), said("next"))
    chat.redact(CARD)
    chat.append(reply("after"), said("last"))
    blocks = [
        block for each in chat.context("anthropic")["messages"][1::2] for block in each["content"]
    ]
    assert [block["signature"] for block in blocks if "signature" in block] == ["after"]


def test_a_whole_turn_takes_along_what_was_taken_from_it(db):
    chat, text = db.create(), f"my card is {CARD}"
    delta = {"card": CARD, "step": "payment"}
    chat.append(threadd.Turn.new(said(text), metadata={"raw": text}, state_delta=delta))
    chat.redact(turn=1)
    [redacted] = chat.turns()
    assert redacted.metadata == {"raw": GONE}
    assert redacted.state_delta == chat.state.read() == {"card": GONE, "step": "payment"}


@pytest.mark.parametrize(
    "deltas",
    [
        [v1.Delta(text=CARD[:8]), v1.Delta(text=CARD[8:])],
        [v1.Delta(text="Paid"), v1.Delta(data=v1.Data(kind="receipt", value=f'["{CARD}"]'))],
    ],
)
def test_a_text_that_is_only_in_a_draft(db, deltas):
    chat = db.create("chat")
    with chat.draft() as draft:
        draft.publish(*deltas)
        assert summary(db.redact(CARD)) == {"chat": ([], ["drafts"])}
        with chat.watch() as late:
            assert next(late).text == ""


def test_a_replay_has_no_name_that_was_redacted(db):
    chat = thread_of(db, "one")
    start = chat.turns().cursor
    chat.state.update({CARD: 1, "kept": 2})
    chat.annotate(1, CARD, 1)
    chat.redact(CARD)
    with chat.watch(cursor=start) as events:
        state, annotation = next(events), next(events)
    assert (state.state_changed.keys, annotation.annotated.names) == (["kept"], [])
