"""Texts are found however they are escaped, and what holds them stays valid."""

import json
from urllib.parse import quote_plus

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadd.formats.redaction import MARKER, Redactor
from threadd.formats.redaction.records import rewrite

SECRET = 'pä"ss/w\\ord 😀\n4111'


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_text_is_found_at_any_depth_of_escaping(depth, ascii_only):
    document = f"is {SECRET}!"
    for _ in range(depth):
        document = json.dumps({"value": document, "n": 1}, ensure_ascii=ascii_only)
    redactor = Redactor([SECRET])
    assert redactor.may_be_in(document.encode())
    redacted = redactor.json(document)
    for _ in range(depth):
        redacted = json.loads(redacted)["value"]
    assert redacted == f"is {MARKER}!"


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("4111", r'{ "a":"\u0034111",  "n": 1.10 }', '{ "a":"[REDACTED]",  "n": 1.10 }'),
        ("a/b", r'["a\/b", "\u00e9"]', r'["[REDACTED]", "\u00e9"]'),
        ("name", r'"one\name"', r'"one\name"'),
        ("4111", '{"pin": 4111, "4111": 0}', '{"pin": "[REDACTED]", "[REDACTED]": 0}'),
        ('"k": 1', r'"{\"k\": 1}"', '"{[REDACTED]}"'),
        (
            "1234",
            '"0f3a1234-aaaa-4bbb-8ccc-000000000000"',
            '"0f3a1234-aaaa-4bbb-8ccc-000000000000"',
        ),
        ("Mia", f'"{"QUJD" * 20}Mia="', f'"{"QUJD" * 20}Mia="'),
        ("sk-0123456789abc", f'"{"Q" * 60}sk-0123456789abc"', f'"{"Q" * 60}[REDACTED]"'),
    ],
)
def test_only_the_values_that_hold_it_change(text, before, after):
    redactor = Redactor([text])
    assert redactor.json(before) == after
    assert redactor.may_be_in(before.encode()) or before == after


@pytest.mark.parametrize("secret", ["Pa's\"w0rd\\", "it's", "p@ss w0rd!"])
@pytest.mark.parametrize("spell", [repr, lambda text: repr(f'"{text}'), quote_plus])
def test_other_common_escapes(secret, spell):
    assert Redactor([secret]).text(spell(secret)).strip("'\"") == MARKER


def test_a_formats_own_words_and_counts_stay():
    message = '{"role": "user", "content": "user 1234", "input_tokens": 1234, "pin": 1234}'
    redacted = rewrite(message.encode(), Redactor(["user", "content", "1234"]))
    assert json.loads(redacted.data) == {
        "role": "user",
        "content": f"{MARKER} {MARKER}",
        "input_tokens": 1234,
        "pin": MARKER,
    }
    assert redacted.is_incomplete


@pytest.mark.parametrize(
    ("title", "redacted"),
    [("My key is sk-0123…", f"My key is {MARKER}…"), ("sk-012345", MARKER), ("Ask-0", "Ask-0")],
)
def test_an_excerpt_that_was_cut_off_in_a_text(title, redacted):
    assert Redactor(["sk-0123456789"]).excerpt(title) == redacted


VALUES = st.recursive(
    st.none() | st.integers(-99, 99) | st.text('ab"\\\n é') | st.sampled_from(['x a"b\\ y']),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["k", "l"]), inner),
)


def replaced(value):
    if isinstance(value, list):
        return [replaced(item) for item in value]
    if isinstance(value, dict):
        return {key: replaced(item) for key, item in value.items()}
    return value.replace('x a"b\\ y', MARKER) if isinstance(value, str) else value


@given(VALUES)
def test_json_and_messagepack_give_the_same_value(value):
    redactor, value = Redactor(['x a"b\\ y']), [value]
    assert json.loads(rewrite(json.dumps(value).encode(), redactor).data) == replaced(value)
    nested = msgpack.packb([msgpack.packb(value)])
    [inner] = msgpack.unpackb(rewrite(nested, redactor).data)
    assert msgpack.unpackb(inner) == replaced(value)


def test_ciphertext_is_left_whole_and_reported():
    sealed = msgpack.packb(["aes", bytes(range(128, 256))])
    assert rewrite(sealed, Redactor(["secret"])) == (sealed, True)
