"""What holds for every format."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.importing import ODD, SAMPLE, jsonl, places, read, said, sample

from threadd.common.errors import InvalidInput
from threadd.formats import files
from threadd.formats.files import logs, values

each_format = pytest.mark.parametrize("format", SAMPLE)


def essence(conversations):
    return [
        (c.id, c.fields, c.created, c.updated, [t.id for t in c.turns], said(c.turns))
        for c in conversations
    ]


def records_of(format):
    value = sample(format)
    return value if isinstance(value, list) else [value]


@each_format
def test_the_content_shows_the_format(format):
    conversations, problems = read(SAMPLE[format].read_bytes())
    assert ({conversation.format for conversation in conversations}, problems) == ({format}, [])


@each_format
def test_ids_survive_saving_in_another_way(format):
    expected = essence(read(SAMPLE[format].read_bytes())[0])
    records = records_of(format)
    for saved in (
        jsonl(records).replace("\n", "\r\n\r\n").encode("utf-16"),
        json.dumps(records, indent=4, sort_keys=True, ensure_ascii=False).encode("utf-8-sig"),
    ):
        assert essence(read(saved)[0]) == expected


@pytest.mark.parametrize("format", sorted(SAMPLE.keys() - {"pydantic-ai"}))  # It has no roles.
def test_roles_may_be_in_any_case(format):
    def shout(holder):
        is_role = lambda key, value: key in ("role", "from", "sender") or value == "assistant"  # noqa: E731
        return {k: v.upper() if is_role(k, v) else v for k, v in holder.items()}

    loud = json.loads(json.dumps(records_of(format)), object_hook=shout)
    assert loud != records_of(format)
    found, problems = read(loud)
    assert problems == []
    assert [said(c.turns) for c in found] == [said(c.turns) for c in read(records_of(format))[0]]


@each_format
def test_types_may_be_in_any_case_and_counts_may_have_a_point(format):
    def retype(holder):
        is_block = "type" in holder and holder.keys() & {"text", "call_id", "tool_use_id", "input"}
        counts = {k: float(v) for k, v in holder.items() if "tokens" in k and type(v) is int}
        return holder | counts | ({"type": f" {holder['type'].upper()}"} if is_block else {})

    def content(records):
        conversations, problems = read(records)
        assert problems == []
        return [
            (turn.role, list(turn.parts), turn.usage) for c in conversations for turn in c.turns
        ]

    retyped = json.loads(json.dumps(records_of(format)), object_hook=retype)
    assert content(retyped) == content(records_of(format))


@pytest.mark.slow
@each_format
@settings(derandomize=True, deadline=None, max_examples=60)
@given(data=st.data())
def test_a_wrong_value_anywhere_is_read_or_reported(format, data):
    records = records_of(format)
    holder, key = data.draw(st.sampled_from(list(places(records))))
    holder[key] = data.draw(st.sampled_from(ODD))
    conversations, problems = read(jsonl(records), format)
    assert conversations or problems or records == [[]]
    for conversation in conversations:
        ids = [turn.id for turn in conversation.turns]
        assert len(set(ids)) == len(ids)
        for turn in conversation.turns:
            assert turn.id
            assert turn.role
            assert turn.native.data or logs.IMPLIED in turn.metadata


@pytest.mark.parametrize("text", ["plain words\n", '{"name": "a package"}', "[1, 2]"])
def test_an_unknown_format_is_refused_with_the_known_ones(text):
    with pytest.raises(files.UnknownFormat) as refusal:
        read(text)
    assert all(name in str(refusal.value) for name in files.FORMATS)


def test_a_refusal_names_the_fault_that_hid_the_format():
    with pytest.raises(files.UnknownFormat, match=r"line 2: not valid JSON.*NaN"):
        read('{"other": 1}\n{"messages": NaN}\n')


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-01T00:00:00.5Z",
        "2026-01-01t01:00:00.500000000+01:00",
        "2026-01-01 00:00:00.5",
        "2025-12-31 19:00:00.5 -0500 EST m=+0.004",
        "2026-01-01 00:00:00.5 +0000 UTC",
        Decimal("1767225600.5"),
        1767225600500,
        "1767225600500",
        1767225600500000,
    ],
)
def test_times_in_each_spelling(written):
    assert values.time({"at": written}, "at") == 1_767_225_600_500_000_000


@pytest.mark.parametrize("written", [None, "", 0, "0001-01-01T00:00:00Z"])
def test_times_that_are_absent(written):
    assert values.time({"at": written}, "at") == 0


@pytest.mark.parametrize("written", ["01/02/2026", "2026-13-01", True, 10**30, []])
def test_a_time_is_never_guessed(written):
    with pytest.raises(InvalidInput, match=r"at .* is no time"):
        values.time({"at": written}, "at")
