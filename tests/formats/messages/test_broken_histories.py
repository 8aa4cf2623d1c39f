import pytest
from hypothesis import given, settings
from support.histories import histories
from support.requests import as_messages, outline, write
from support.turns import native
from support.vendors import FORMATS


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(histories)
def test_any_history_gives_a_valid_request_that_needs_no_more_repair(history):
    said = [part.text for turn in history if turn.role == "user" for part in turn.parts]
    calls = []
    for format in FORMATS:
        request, _ = write(format, *history)
        lines = outline(format, request)
        assert sum(line[1].count("words") for line in lines if line[0] == "user") >= said.count(
            "words"
        )
        calls.append(sum(line[0] == "call" for line in lines))

        again = write(format, *(native(format, sent) for sent in as_messages(format, request)))
        assert again == (request, [])
    assert len(set(calls)) == 1
