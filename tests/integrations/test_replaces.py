"""The adapters' reading of `replaces`, against the daemon's Context."""

import random
from itertools import count

import pytest

import threadd
from threadd import v1
from threadd.integrations._replaces import rewrite, visible


def said(text, role="user"):
    return v1.Turn(role=role, parts=[v1.Part(text=text)])


def exchange(name, answer="found"):
    call = v1.Part(tool_call=v1.ToolCall(id=name, name="f", arguments="{}"))
    result = v1.Part(tool_result=v1.ToolResult(call_id=name, text=answer))
    return [v1.Turn(role="assistant", parts=[call]), v1.Turn(role="tool", parts=[result])]


def key(turn):
    return v1.Turn(role=turn.role, parts=turn.parts).SerializeToString()


def history(chat):
    return [turn.proto for turn in chat.turns()]


def context_of(db, turns):
    fresh = db.create()
    fresh.append(*(v1.Turn(role=turn.role, parts=turn.parts) for turn in turns))
    return fresh.context()["messages"]


def make_it(chat, wanted):
    turns = history(chat)
    held = {turn.seq: key(turn) for turn in turns if turn.parts}
    added = rewrite(turns, held, [(key(turn), turn) for turn in wanted], lambda _: True)
    chat.append(*added)
    return added


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_context_gives_the_list_after_any_edits(db, seed):
    rng, names, chat = random.Random(seed), map("m{}".format, count()), db.create()
    groups, earlier = [], [[]]
    for _ in range(40):
        start = rng.choice([0, len(groups), rng.randint(0, len(groups))])
        end = rng.randint(start, min(start + 4, len(groups)))
        new = [
            rng.choice([[said(name)], [said(name, "assistant")], exchange(name)])
            for name, _ in zip(names, range(rng.randrange(4)), strict=False)
        ]
        if start < end and len(groups[start]) == 2 and rng.random() < 0.5:
            new = [exchange(groups[start][0].parts[0].tool_call.id, next(names))]
        groups = rng.choice(earlier) if rng.random() < 0.1 else groups[:start] + new + groups[end:]
        earlier.append(groups)
        wanted = [turn for group in groups for turn in group]
        make_it(chat, wanted)
        shown = visible(history(chat), lambda _: True)
        assert [key(entry.turn) for entry in shown] == list(map(key, wanted))
        assert chat.context()["messages"] == context_of(db, wanted)


def test_a_rolling_summary_adds_one_turn_each_time(db):
    chat, kept = db.create(), []
    for number in range(5):
        kept += [said(f"{number}.{n}") for n in range(4)]
        make_it(chat, kept)
        kept = [said(f"summary {number}"), *kept[-2:]]
        assert len(make_it(chat, kept)) == 1


def test_a_sliding_window_adds_one_event_that_hides_all_before_it(db):
    chat, kept = db.create(), [said("first")]
    for number in range(8):
        make_it(chat, kept := [*kept, said(f"q{number}"), said(f"a{number}")])
        if len(kept) > 5:
            (event,) = make_it(chat, kept := [kept[0], *kept[3:]])
            assert event.replaces.first == 2


def test_a_call_that_is_edited_before_its_result_is_sent_once(db):
    chat, (call, result) = db.create(), exchange("c")
    make_it(chat, [said("q"), call])
    call.parts[0].tool_call.arguments = '{"edited":true}'
    make_it(chat, [said("q"), call])
    chat.append(result)
    assert chat.context()["messages"] == context_of(db, [said("q"), call, result])


@pytest.mark.parametrize("seed", range(2))
def test_another_programs_summaries_are_read_as_context_reads_them(db, seed):
    rng, chat = random.Random(seed), db.create()
    length = chat.append(said("Be brief.", "system")).turn_count
    for number in range(12):
        first = rng.randint(1, length)
        ends = first, rng.randint(first, length)
        summary = threadd.Turn.new(role="user", text=f"s{number}", replaces=ends)
        length = chat.append(said(f"q{number}"), *exchange(f"c{number}"), summary).turn_count
        shown = [entry.turn for entry in visible(history(chat), lambda _: False)]
        assert chat.context()["messages"] == context_of(db, shown)
