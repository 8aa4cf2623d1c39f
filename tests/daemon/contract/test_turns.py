"""Append, Read and Truncate."""

import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from support.clients import refused, said, texts, thread_of

from threadd import Turn, v1


def test_turns_are_numbered_in_the_order_of_arrival_not_of_their_clocks(db):
    chat = db.create()
    for year in (2030, 1999, 2010):
        chat.append(Turn.new(said(str(year)), created_at=datetime(year, 1, 1, tzinfo=UTC)))
    assert [(turn.seq, turn.text) for turn in chat.turns()] == [
        (1, "2030"),
        (2, "1999"),
        (3, "2010"),
    ], "ORDERED"
    assert chat.info().last_turn_at.year == 2010


@pytest.mark.parametrize(
    "payload",
    [
        b'{ "content":"a\\u00e9\\/",\r\n\t"role" : "user", "n": 1.10e+400, "n": -0.0 }\n',
        b'{"role":"user","content":"half \\ud83d of a pair"}',
        b'{"role":"user","content":"nul \\u0000"}',
    ],
)
def test_native_bytes_come_back_as_they_were(db, payload):
    chat = db.create()
    chat.append(payload)
    [turn] = chat.turns()
    assert (turn.native, turn.format, turn.role) == (payload, "openai-chat", "user"), "EXACT"


def test_an_unknown_format_is_stored_as_it_is(db):
    chat, payload = db.create(), os.urandom(5000)
    chat.append(payload, format="my-format")
    [turn] = chat.turns()
    assert (turn.native, turn.role, turn.parts) == (payload, "event", []), "EXACT"
    assert (chat.info().turn_count, chat.info().message_count) == (1, 0)


def test_numbers_keep_every_digit(db):
    numbers = [2**64 + 1, Decimal("0.1000000000000000000001")]
    chat = db.create()
    chat.append(Turn.new({**said("hi"), "numbers": numbers}, state_delta={"n": numbers}))
    [turn] = chat.turns()
    assert turn.message["numbers"] == turn.state_delta["n"] == chat.state["n"] == numbers, "EXACT"


def test_every_field_and_kind_of_part_comes_back(db):
    chat = thread_of(db, "first")
    result = v1.ToolResult(call_id="c", text="ok", is_error=True, structured='{"n": 1}')
    turn = v1.Turn(
        id="t",
        role="assistant",
        parts=[
            v1.Part(text="prose"),
            v1.Part(reasoning=v1.Reasoning(text="hm", signature="s")),
            v1.Part(tool_call=v1.ToolCall(id="c", name="f", arguments="{not json")),
            v1.Part(tool_result=result),
            v1.Part(image=v1.Media(url="https://example.com/a.png")),
            v1.Part(file=v1.Media(inline=b"\0\xff", name="a.bin")),
            v1.Part(data=v1.Data(kind="mine", value="[1]")),
        ],
        author="bot",
        model="m",
        provider="p",
        temperature=0.0,
        processing_ms=12,
        usage=v1.Usage(input_tokens=1, output_cost=0.5),
        metadata={"k": "v"},
        state_delta={"k": "null"},
        created_at=datetime(2025, 1, 1, tzinfo=UTC),
        replaces=v1.Range(first=1, last=1),
    )
    chat.append(turn)
    turn.seq = 2
    assert [read.proto for read in chat.turns(start=2)] == [turn]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"role": "user", "content": ', "turns[1]"),
        (b'{"role": "wizard", "content": "hi"}', "wizard"),
        (b'{"role": "user", "content": NaN}', "not valid JSON"),
        (b"[]", "object"),
        (v1.Turn(role="wizard"), "turns[1].role"),
        (v1.Turn(role="user", parts=[v1.Part()]), "turns[1].parts[0]"),
        (v1.Turn(role="user", parts=[v1.Part(data=v1.Data(kind="text_delta"))]), "fragment"),
        (v1.Turn(role="user", parts=[v1.Part(image=v1.Media())]), "artifact_id"),
        (v1.Turn(role="user", state_delta={"k": "{"}), "state_delta['k']"),
        (v1.Turn(role="user", temperature=float("nan")), "temperature"),
        (v1.Turn(role="user", usage=v1.Usage(input_cost=float("inf"))), "usage"),
    ],
)
def test_one_bad_turn_refuses_the_whole_append(db, bad, cause):
    chat = thread_of(db, "before")
    before = chat.info()
    with refused("INVALID_INPUT", cause):
        chat.append(said("good"), bad)
    assert chat.info() == before, "ATOMIC"


def test_a_failure_late_in_an_append_undoes_its_truncation_and_state(db):
    chat = thread_of(db, "one", "two")
    before = chat.info()
    with refused("OUT_OF_RANGE", "replaces"):
        chat.append(
            Turn.new(said("good"), state_delta={"k": 1, "user:k": 1}),
            Turn.new(said("bad"), replaces=(1, 9)),
            keep=0,
        )
    assert (chat.info(), texts(chat.turns()), dict(chat.state)) == (before, ["one", "two"], {})


def test_a_stale_head_is_refused_even_at_the_same_length(db):
    chat = thread_of(db, "one")
    head = chat.info().head
    moved = chat.append(said("other"), keep=0, expected_head=head)
    with refused("HEAD_MOVED") as failed:
        chat.append(said("two"), expected_head=head)
    assert failed.value.metadata["head"] == moved.head
    with refused("HEAD_MOVED"):
        chat.truncate(pop=1, expected_head=head)


def test_a_turn_id_is_skipped_if_equal_and_refused_if_not(db):
    chat = db.create()
    a, b = Turn.new(said("a"), id="a"), Turn.new(said("b"), id="b")
    chat.append(a)
    added = chat.append(a, b, b)
    assert (added.seqs, added.added) == ([1, 2, 2], 1)
    other = Turn.new(said("other"), id="a")
    with refused("TURN_ID_REUSED", "turn 1"):
        chat.append(other)
    assert chat.append(other, skip_reused_ids=True).head == added.head
    chat.append(other, keep=0)
    assert texts(chat.turns()) == ["other"]


def test_usage_adds_up_and_truncation_refunds_nothing(db):
    chat = db.create()
    for window in (100, 40):
        usage = {"input_tokens": 10, "output_cost": 0.25, "context_window": window}
        chat.append(Turn.new(said("hi", "assistant"), usage=usage))
    chat.truncate(keep=0)
    assert chat.info().usage == v1.Usage(input_tokens=20, output_cost=0.5, context_window=40)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, "abcde"),
        ({"start": 2, "end": 4}, "bcd"),
        ({"start": "b", "end": "c"}, "bc"),
        ({"last": 2}, "de"),
        ({"last": 0}, ""),
        ({"last": 99}, "abcde"),
        ({"end": "c", "last": 2}, "bc"),
        ({"start": 4, "end": 99}, "de"),
        ({"start": 6}, ""),
        ({"start": 4, "end": 2}, ""),
    ],
)
def test_reading_a_range(db, asked, expected):
    chat = db.create()
    chat.append(*(Turn.new(said(letter), id=letter) for letter in "abcde"))
    assert texts(chat.turns(**asked)) == list(expected)


def test_reading_parts_or_native_alone(db):
    chat = thread_of(db, "hi")
    [parts], [native] = chat.turns(view="parts"), chat.turns(view="native")
    assert (parts.text, parts.native) == ("hi", b"")
    assert (native.parts, native.message, native.role) == ([], said("hi"), "user")


def test_a_long_read_comes_in_small_pages_from_one_moment(db):
    chat = db.create()
    written = [os.urandom(150_000).hex() for _ in range(40)]
    chat.append(*(Turn.new(role="event", text=text) for text in written))
    pages = db.stream(v1.ReadRequest(thread_id=chat.id))
    first = next(pages)
    chat.append(said("instead"), keep=0)
    pages = [first, *pages]
    assert [turn.parts[0].text for page in pages for turn in page.turns] == written
    assert max(page.ByteSize() for page in pages) < 1.1 * 2**20


def test_truncating(db):
    chat = db.create()
    chat.append(*(Turn.new(said(letter), id=letter) for letter in "abcdef"))
    removed = chat.truncate(pop=2, return_removed=True).removed
    assert [(turn.seq, turn.text) for turn in removed] == [(5, "e"), (6, "f")]
    assert chat.truncate(keep="c").turn_count == 3
    assert chat.truncate(keep=3).head == chat.info().head
    assert chat.append(said("x")).seqs == [4]
    assert texts(chat.turns()) == list("abcx")
    with refused("TURN_NOT_FOUND", "'d'"):
        chat.turns(start="d")
    assert chat.truncate(pop=99).removed_count == 4
    info = chat.info()
    assert (info.message_count, info.first_message, info.last_turn_at) == (0, "", None)


@pytest.mark.parametrize(
    ("asked", "reason", "cause"),
    [
        ({}, "INVALID_INPUT", "exactly one"),
        ({"keep": 1, "pop": 1}, "INVALID_INPUT", "exactly one"),
        ({"keep": 3}, "OUT_OF_RANGE", "give at most 2"),
        ({"keep": "z"}, "TURN_NOT_FOUND", "'z'"),
    ],
)
def test_a_bad_truncation_changes_nothing(db, asked, reason, cause):
    chat = thread_of(db, "a", "b")
    with refused(reason, cause):
        chat.truncate(**asked)
    assert texts(chat.turns()) == ["a", "b"]
