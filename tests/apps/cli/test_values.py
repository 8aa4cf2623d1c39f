"""Times, durations and layout, which need no daemon."""

from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadd.apps.cli import layout, values
from threadd.apps.cli.output import Span


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("2 Weeks", 14 * 86400), ("1.5d", 129600), ("0", 0)],
)
def test_durations(text, seconds):
    assert values.duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "7", "5ms", "-1d", "1d junk", "9" * 30 + "y", "20000y"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a length of time"):
        values.duration(text)


def test_moments():
    assert values.moment("2026-03-01T09:30z") == datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    assert values.moment("2026-03-01") == datetime(2026, 3, 1).astimezone()
    assert values.moment("Yesterday").astimezone().time() == time()
    assert values.moment("yesterday").astimezone().date() < date.today()
    before, found, after = datetime.now(UTC), values.moment("7 days ago"), datetime.now(UTC)
    assert before <= found + timedelta(7) <= after


@pytest.mark.parametrize("text", ["", "soon", "2026-13-01", "9000y", "2026"])
def test_what_is_no_moment_is_refused(text):
    with pytest.raises(ValueError, match="not a time"):
        values.moment(text)


TEXT = st.text("ab 发票é")


@settings(derandomize=True, deadline=None)
@given(st.lists(TEXT), st.integers(1, 30))
def test_a_cut_line_fits_and_keeps_its_start(texts, room):
    whole = "".join(texts)
    cut = "".join(span.text for span in layout.cut_line([Span(text) for text in texts], room))
    assert layout.cells(cut) <= room
    assert cut == whole if layout.cells(whole) <= room else whole.startswith(cut.rstrip("…"))


@settings(derandomize=True, deadline=None)
@given(TEXT, st.integers(4, 30))
def test_wrapped_text_fits_and_loses_only_blanks(text, room):
    lines = layout.wrapped(text, room)
    assert max(map(layout.cells, lines)) <= room
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
