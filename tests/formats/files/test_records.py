import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadd.formats import files
from threadd.formats.files import records
from threadd.formats.files.model import Problem


def split(data, window=records.WINDOW, max_bytes=files.MAX_RECORD_BYTES):
    data = data if isinstance(data, bytes) else data.encode()
    with patch.object(records, "WINDOW", window):
        return list(files.split(io.BufferedReader(io.BytesIO(data)), max_bytes))


def outline(data):
    """Each record's line and value, or each problem's line; whatever the window's size."""
    items = split(data)
    assert split(data, window=1) == items
    return [item.line if isinstance(item, Problem) else (item.line, item.value) for item in items]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)
RECORDS = st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), min_size=1, max_size=4)
LAYOUTS = {
    "lines": lambda values, **style: "\n\n".join(json.dumps(v, **style) for v in values),
    "indented": lambda values, **style: "\n".join(json.dumps(v, indent=2, **style) for v in values),
    "array": json.dumps,
    "indented array": lambda values, **style: json.dumps(values, indent="\t", **style),
}


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    values=RECORDS,
    layout=st.sampled_from(sorted(LAYOUTS)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    escaped=st.booleans(),
    window=st.integers(1, 40),
)
def test_records_do_not_depend_on_how_they_were_saved(
    values, layout, encoding, newline, escaped, window
):
    text = LAYOUTS[layout](values, ensure_ascii=escaped).replace("\n", newline)
    items = split((newline + newline + text).encode(encoding), window)
    assert [item.value for item in items] == values
    assert [json.loads(item.data) for item in items] == values


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(values=RECORDS, data=st.data())
def test_a_cut_line_costs_only_itself(values, data):
    lines = [json.dumps(value) for value in values]
    broken = data.draw(st.integers(0, len(lines) - 1))
    lines[broken] = lines[broken][: data.draw(st.integers(1, len(lines[broken]) - 1))]
    expected = [n + 1 if n == broken else (n + 1, value) for n, value in enumerate(values)]
    assert outline("\n".join(lines) + "\n") == expected


def test_a_record_keeps_its_bytes_and_its_digits():
    line = b'{"a": "\\ud83d\xc3\xa9",  "n": 9007199254740993.10}'
    [record] = split(line + b"\r\n")
    assert record.data == line
    assert (record.value["a"], str(record.value["n"])) == ("\ud83dé", "9007199254740993.10")


def test_only_a_last_line_without_its_end_is_unfinished():
    assert split('{}\n{"a": "é'.encode()[:-1])[1].unfinished
    assert not split('{}\n{"a": \n')[1].unfinished
    assert not split('{\n "a": 1,\n "b')[0].unfinished


def test_an_array_of_messages_is_one_record():
    messages = [{"role": "user", "content": "hi"}]
    line = json.dumps(messages)
    assert outline(f"{line}\n{line[:-1]}\n{line}\n") == [(1, messages), 2, (3, messages)]
    assert outline(f"[{line},{line}]") == [(1, messages), (1, messages)]


def test_a_broken_element_of_an_indented_array_costs_only_itself():
    text = '[\n {\n  "a": 1\n },\n {\n  "b": [\n   {oops}\n  ]\n },\n {\n  "c": 3\n }\n]\n'
    assert outline(text) == [(2, {"a": 1}), 5, (10, {"c": 3})]
    assert "on line 7; skipped through line 9" in split(text)[1].cause


@pytest.mark.parametrize("text", ['[{"a": 1}, {"b', '[{"a": 1},', '[{"a": 1}, {"b" 2}, {}]'])
def test_an_array_that_cannot_be_read_to_its_end_is_a_failure(text):
    record, problem = split(text)
    assert record.value == {"a": 1}
    assert not problem.unfinished


def test_the_record_after_nul_bytes_is_read():
    assert outline('\0\0\0\0\0{"a": 1}\n\0\0\n{}\n') == [1, (1, {"a": 1}), 2, (3, {})]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": "caf\xe9"}'.encode("latin-1"), "not UTF-8"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "nested more than 200 deep"),
        (b'{"a":' * 30_000, "nested more than 200 deep"),
        (b'{"a": 1e99999999999999999999}', "number that is too large"),
        (b'{"a": NaN}', "not valid JSON: expecting value at 'NaN}"),
    ],
    ids=["latin-1", "deep", "very deep", "huge number", "NaN"],
)
def test_a_problem_names_its_cause(line, cause):
    _, problem, last = split(b"{}\n" + line + b"\n{}\n")
    assert (problem.line, last.line) == (2, 3)
    assert cause in problem.cause


LARGE = {"text": ['"]}\\', "é" * 300, {"a": []}]}


@pytest.mark.parametrize("window", [1, 7, records.WINDOW])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_record_past_the_limit_costs_only_itself(layout, place, window):
    values = [{"a": 1}, {"b": 2}]
    text = LAYOUTS[layout]([*values[:place], LARGE, *values[place:]], ensure_ascii=False)
    items = split(text, window, max_bytes=100)
    problem = items.pop(place)
    assert "larger than 100 bytes" in problem.cause
    assert not problem.unfinished
    assert [item.value for item in items] == values


@pytest.mark.parametrize("window", [1, records.WINDOW])
def test_the_limit_counts_bytes(window):
    text = json.dumps(LARGE, ensure_ascii=False)
    size = len(text.encode())
    assert split(text, window, size)[0].value == LARGE
    assert isinstance(split(text, window, size - 1)[0], Problem)
