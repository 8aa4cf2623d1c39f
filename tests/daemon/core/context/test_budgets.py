import pytest
from support import vendors
from support.conversations import OUTLINE, PNG, PNG_BASE64, TIDES
from support.requests import context, outline, spans
from support.turns import call, file, image, reasoning, result, turn
from support.vendors import FORMATS

import threadd
from threadd.common import jsontext

every_format = pytest.mark.parametrize("format", FORMATS)


def said(*texts):
    return [turn("user", text) for text in texts]


@every_format
def test_a_thread_of_all_four_formats(db, format):
    chat = db.create()
    for source in FORMATS:
        chat.append(*TIDES[source][chat.info().turn_count > 0 :], format=source)
    request = context(chat, format)
    assert outline(format, request.exact) == OUTLINE + OUTLINE[1:] * 3
    assert (request.omitted, request.replaced, request.over_budget) == ([], [], False)
    assert request.head == chat.info().head


def test_the_system_prompt_and_the_newest_turns_are_kept(db):
    chat = db.create()
    prompt = turn("event"), turn("system", "One."), turn("event"), turn("system", "Two.")
    chat.append(*prompt, *said("5", "6", "7"), turn("event"), *said("9"))
    request = context(chat, max_turns=2)
    assert [sent["content"] for sent in request["messages"]] == ["One.", "Two.", "7", "9"]
    assert spans(request.omitted) == [(5, 6)]
    assert not request.over_budget
    assert context(chat, max_turns=4).omitted == []


@every_format
@pytest.mark.parametrize("signer", ["anthropic", "openai-responses", "gemini"])
def test_reasoning_costs_tokens_only_where_it_is_sent(db, format, signer):
    chat = db.create()
    chat.append(*said("Why?"), turn("assistant", reasoning("hm " * 1000, "c2ln", signer), "So."))
    request = context(chat, format)
    assert (request.estimated_tokens > 500) == ("hm hm" in request.proto.request)


def test_a_token_budget_is_met_to_the_turn(db):
    chat = db.create()
    chat.append(*said(*["word " * 70] * 10))
    whole = context(chat).estimated_tokens
    assert 700 < whole < 1400
    assert context(chat, max_tokens=whole).omitted == []
    assert spans(context(chat, max_tokens=whole - 1).omitted) == [(1, 1)]


@pytest.mark.parametrize(
    ("max_turns", "first_sent"), [(1, 9), (2, 8), (3, 8), (7, 8), (8, 2), (9, 1)]
)
def test_an_exchange_is_sent_whole_or_not_at_all(db, max_turns, first_sent):
    reply = reasoning("Hm.", "c2ln", "anthropic"), "Looking.", call("a"), call("b")
    chat = db.create()
    chat.append(*said("go"), *(turn("assistant", part) for part in reply))
    chat.append(turn("tool", result("a")), turn("tool", result("b")), *said("8", "9"))
    request = context(chat, "anthropic", max_turns=max_turns)
    assert spans(request.omitted) == ([(1, first_sent - 1)] if first_sent > 1 else [])
    assert {repair.kind for repair in request.repairs} <= {"opening_turn", "stale_reasoning"}


@every_format
def test_the_newest_exchange_is_sent_even_over_budget(db, format):
    ids = [f"c{n}" for n in range(40)]
    chat = db.create()
    chat.append(turn("system", "Rules."), *said("go"), turn("assistant", *map(call, ids)))
    chat.append(*(turn("tool", result(id)) for id in ids))
    request = context(chat, format, max_tokens=1)
    assert outline(format, request).count(("result", "found")) == 40
    assert outline(format, request)[0] == ("system", "Rules.")
    assert (spans(request.omitted), request.over_budget) == ([(2, 2)], True)


def test_a_late_result_brings_its_call(db):
    chat = db.create()
    chat.append(*said("go"), turn("assistant", call("a")), *said(*"3456789"))
    chat.append(turn("tool", result("a")))
    request = context(chat, max_turns=2)
    assert spans(request.omitted) == [(1, 1)]
    assert [repair.kind for repair in request.repairs] == ["moved_result"]


@pytest.mark.parametrize("length", [20, 1200])
def test_an_orphan_result_does_not_widen_the_window(db, length):
    chat = db.create()
    chat.append(*said(*map(str, range(length))), turn("tool", result("a")))
    request = context(chat, max_turns=3)
    assert spans(request.omitted) == [(1, length - 2)]
    assert [(repair.seq, repair.kind) for repair in request.repairs] == [
        (length + 1, "orphan_result")
    ]


def test_a_run_of_assistant_turns_can_be_cut(db):
    chat = db.create()
    chat.append(*(turn("assistant", str(n)) for n in range(30)))
    chat.append(turn("assistant", call("a")), turn("tool", result("a")))
    assert spans(context(chat, max_turns=5).omitted) == [(1, 27)]


@every_format
def test_an_empty_thread(db, format):
    assert context(db.create(), format) == {vendors.LIST_FIELD[format]: []}


@every_format
def test_artifacts_are_inlined_also_in_a_fork_that_outlives_its_source(db, format):
    chat = db.create()
    picture, notes = chat.put_artifact(PNG), chat.put_artifact(b"high at six", name="notes.txt")
    chat.append(turn("user", image(artifact_id=picture.id), file(artifact_id=notes.id)))
    fork = chat.fork()
    chat.delete()
    request = context(fork, format)
    assert PNG_BASE64 in jsontext.dumps(request)
    assert outline(format, request) == [("user", "[File: notes.txt]\nhigh at six")]


def test_bad_requests_name_their_cause(db):
    with pytest.raises(threadd.InvalidInput, match="format 'llama' is unknown"):
        db.create().context("llama")
    with pytest.raises(threadd.NotFound, match="nowhere"):
        db.thread("nowhere").context()
