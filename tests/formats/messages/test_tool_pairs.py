"""Every call gets one result, directly after it."""

import pytest
from support.requests import outline, write
from support.turns import call, native, reasoning, result, turn
from support.vendors import FORMATS

from threadd.formats.messages.request.tool_pairs import NO_RESULT

every_format = pytest.mark.parametrize("format", FORMATS)
LOOK = ("call", "look", "{}")


def between_users(format, *turns):
    """The outline of these turns and their repairs. The first has seq 2."""
    request, repairs = write(format, turn("user", "go"), *turns, turn("user", "and?"))
    return outline(format, request)[1:-1], repairs


@every_format
def test_a_crashed_call_gets_a_failure_before_what_came_next(format):
    lines, repairs = between_users(format, turn("assistant", call("a")), turn("assistant", "Back."))
    assert lines == [LOOK, ("result", NO_RESULT), ("assistant", "Back.")]
    assert repairs == [(2, "unanswered_call")]


@every_format
def test_one_of_two_calls_is_unanswered_at_the_end(format):
    history = turn("user", "go"), turn("assistant", call("a"), call("b")), turn("tool", result("a"))
    request, repairs = write(format, *history)
    assert outline(format, request)[-2:] == [("result", "found"), ("result", NO_RESULT)]
    assert (2, "unanswered_call") in repairs


@every_format
def test_results_without_a_call_are_left_out(format):
    answers = [turn("tool", result(id, id + text)) for id, text in ("x1", "a1", "a2")]
    lines, repairs = between_users(format, turn("assistant", call("a")), *answers)
    assert lines == [LOOK, ("result", "a1")]
    assert repairs == [(3, "orphan_result"), (5, "orphan_result")]


@every_format
def test_a_late_result_moves_to_its_call(format):
    late = turn("assistant", call("a")), turn("user", "hurry"), turn("tool", result("a"))
    lines, repairs = between_users(format, *late)
    assert lines == [LOOK, ("result", "found"), ("user", "hurry")]
    assert repairs == [(4, "moved_result")]


@every_format
def test_a_repeated_id_answers_the_newest_call(format):
    asks = turn("assistant", call("a")), turn("user", "again"), turn("assistant", call("a"))
    lines, repairs = between_users(format, *asks, turn("tool", result("a")))
    assert lines == [LOOK, ("result", NO_RESULT), ("user", "again"), LOOK, ("result", "found")]
    assert repairs == [(2, "unanswered_call"), (4, "call_id")]


@every_format
@pytest.mark.parametrize("ids", [("", ""), ("a", "a"), ("f.x:0", "f:x.0"), ("x" * 70, "x" * 71)])
def test_unusable_ids_are_replaced(format, ids):
    results = [turn("tool", result(id, text)) for id, text in zip(ids, "12", strict=True)]
    lines, repairs = between_users(format, turn("assistant", *map(call, ids)), *results)
    assert lines == [LOOK, LOOK, ("result", "1"), ("result", "2")]
    assert set(repairs) == {(2, "call_id")}


def test_results_without_ids_pair_by_name():
    asks = turn("assistant", call("", "tide"), call("", "wind"))
    answers = turn("tool", result("", "calm", name="wind"), result("", "06:12", name="tide"))
    request, _ = write("openai-chat", asks, answers)
    names = {made["id"]: made["function"]["name"] for made in request["messages"][0]["tool_calls"]}
    paired = {names[sent["tool_call_id"]]: sent["content"] for sent in request["messages"][1:]}
    assert paired == {"wind": "calm", "tide": "06:12"}


def test_a_new_id_does_not_change_as_the_thread_grows():
    def history(*ids):
        return [t for id in ids for t in (turn("assistant", call(id)), turn("tool", result(id)))]

    short, _ = write("anthropic", *history("a", "a"))
    long, _ = write("anthropic", *history("a", "a", "a_1", "a"))
    assert long["messages"][:5] == short["messages"]


@every_format
def test_a_tool_name_is_made_plain(format):
    history = turn("assistant", call("a", "dalle.text2im")), turn("tool", "drawn")
    lines, repairs = between_users(format, *history)
    assert lines == [("call", "dalle_text2im", "{}"), ("result", "drawn")]
    assert repairs == [(2, "tool_name")]


@every_format
def test_results_inside_a_reply_are_taken_out_of_it(format):
    lines, repairs = between_users(format, turn("assistant", call("a"), result("a"), "Done."))
    assert lines == [LOOK, ("result", "found"), ("assistant", "Done.")]
    assert repairs == []


def test_a_reply_split_over_lines_is_one_message_again():
    pieces = reasoning("Hm.", "c2ln", "anthropic"), "Looking.", call("a"), call("b")
    request, repairs = write(
        "anthropic",
        turn("user", "go"),
        *(turn("assistant", piece) for piece in pieces),
        turn("tool", result("b")),
        turn("event"),
        turn("user", result("a")),
    )
    assert [[block["type"] for block in sent["content"]] for sent in request["messages"]] == [
        ["text"],
        ["thinking", "text", "tool_use", "tool_use"],
        ["tool_result", "tool_result"],
    ]
    assert repairs == []


@pytest.mark.parametrize(
    ("made", "kinds"),
    [
        ({"type": "custom_tool_call", "name": "sh", "input": "ls"}, "custom_tool_call"),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, "function_call"),
    ],
)
def test_other_kinds_of_call_get_an_output_that_fits(made, kinds):
    request, _ = write("openai-responses", native("openai-responses", made | {"call_id": "a"}))
    assert [item["type"] for item in request["input"]] == [kinds, f"{kinds}_output"]


def test_a_legacy_function_call_becomes_a_tool_call():
    made = {"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}}
    answer = {"role": "function", "name": "look", "content": "found"}
    lines, _ = between_users("openai-chat", *(native("openai-chat", m) for m in (made, answer)))
    assert lines == [LOOK, ("result", "found")]
