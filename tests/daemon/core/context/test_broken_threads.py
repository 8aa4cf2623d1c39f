import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.histories import histories
from support.requests import context, spans
from support.vendors import FORMATS

from threadd import v1

PAIRING = ("unanswered_call", "orphan_result")


def seqs(ranges):
    return {seq for first, last in spans(ranges) for seq in range(first, last + 1)}


@pytest.mark.slow
@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(histories, st.sampled_from(FORMATS), st.data())
def test_no_budget_makes_a_broken_thread_invalid_or_parts_a_pair(db, history, format, data):
    summaries = data.draw(st.sets(st.integers(2, 12), max_size=2))
    chat = db.create()
    for seq, turn in enumerate(history, 1):
        if seq in summaries:
            first, last = sorted(data.draw(st.integers(1, seq - 1)) for _ in "ab")
            turn.replaces.CopyFrom(v1.Range(first=first, last=last))
        chat.append(turn)

    whole = context(chat, format)
    assert whole.omitted == []
    flaws = {(repair.seq, repair.kind) for repair in whole.repairs}
    for max_turns in (1, 2, 4):
        request = context(chat, format, max_turns=max_turns)
        assert not seqs(request.omitted) & seqs(request.replaced)
        if not whole.replaced and not any(turn.HasField("replaces") for turn in history):
            assert {(fix.seq, fix.kind) for fix in request.repairs if fix.kind in PAIRING} <= flaws
