import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadd.common.search.highlight import Highlighter
from threadd.common.search.query import parse

FILLER = "Nothing to see here, carry on. " * 400


def marked(pieces):
    return "".join(f"[{piece.text}]" if piece.matched else piece.text for piece in pieces)


CASES = [
    ("flight", "Two Flights, one flightless bird", "Two [Flights], one flightless bird"),
    ("flight*", "one flightless bird", "one [flightless] bird"),
    ('"seat up"', "a seat, and a seat up front", "a seat, and a [seat up] front"),
    ("zurich", "😀 é ZÜRICH!", "😀 é [ZÜRICH]!"),
    ("café", "un cafe\u0301 noir", "un [cafe\u0301] noir"),
    ("strasse", "die Straße dort", "die [Straße] dort"),
    ("die", "it was dying then", "it was [dying] then"),
    ("table", "call getRampTable()", "call getRamp[Table]()"),
    ("ramp_table", "call getRampTable()", "call get[RampTable]()"),
    ("发票", "请开发票给我", "请开[发票]给我"),
    ("b", "<b>&amp;</b>", "<[b]>&amp;</[b]>"),
    ("tea -milk", "tea with milk", "[tea] with milk"),
    ("-rf", "then rm -rf build", "then rm -[rf] build"),
    ("git commit -m", "so git commit -m fix", "so [git commit -m] fix"),
]


@pytest.mark.parametrize(("query", "text", "expected"), CASES)
def test_marks(query, text, expected):
    assert marked(Highlighter(parse(query)).whole(text)) == expected


@pytest.mark.parametrize(("query", "text", "expected"), CASES)
def test_a_snippet_finds_the_match_deep_in_a_text(query, text, expected):
    snippet = marked(Highlighter(parse(query)).snippet(f"{FILLER}{text} {FILLER}"))
    assert expected in snippet
    assert snippet[0] == snippet[-1] == "…"
    assert len(snippet) < 260


def test_a_snippet_prefers_the_place_with_more_of_the_words():
    text = f"a reservation {FILLER} my bag and reservation {FILLER}"
    snippet = Highlighter(parse("reservation bag")).snippet(text)
    assert "my [bag] and [reservation]" in marked(snippet)


def test_a_snippet_prefers_the_words_as_they_were_typed():
    text = f"test the mix {FILLER} run mix test now {FILLER}"
    assert "run [mix] [test] now" in marked(Highlighter(parse("mix test")).snippet(text))


@pytest.mark.slow
@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(), st.text())
def test_pieces_add_up_to_the_text(query, text):
    pieces = Highlighter(parse(f"{query} {text[:5]}")).whole(text)
    assert "".join(piece.text for piece in pieces) == text
    assert all(piece.text for piece in pieces)
