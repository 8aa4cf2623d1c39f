"""A stable window, the summary that it keeps, and the cache marks."""

import json
import random
from itertools import pairwise

import pytest
from support.requests import as_messages, context, outline, spans
from support.turns import call, result, turn
from support.vendors import FORMATS

from threadd import Turn

BUDGET = 2000


def exchange(number, chance):
    words = "word " * chance.randint(8, 16)
    asked = [turn("user", f"{number} {words}")]
    if number % 5 == 0:
        asked += [
            turn("assistant", call(f"c{number}")),
            turn("event"),
            turn("tool", result(f"c{number}")),
        ]
    return asked, turn("assistant", words)


def steady_chat(chat, format, exchanges, **options):
    """The requests of a chat, from when it is over its budget."""
    chance, requests = random.Random(0), []
    chat.append(turn("system", "Be brief."))
    for number in range(exchanges):
        asked, answer = exchange(number, chance)
        chat.append(*asked)
        requests.append(chat.context(format, **options))
        chat.append(answer)
    return [request for request in requests if request.omitted]


def share_that_extends(format, requests):
    pairs = list(pairwise(as_messages(format, request) for request in requests))
    return sum(new[: len(old)] == old for old, new in pairs) / len(pairs)


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_nine_requests_in_ten_extend_the_last_and_the_window_stays_full(db, format):
    requests = steady_chat(db.create(), format, 150, max_tokens=BUDGET, stable=True)
    assert len(requests) > 100
    assert share_that_extends(format, requests) >= 0.9
    assert all(0.6 * BUDGET < request.estimated_tokens <= BUDGET for request in requests)
    starts = [request.omitted[-1].last for request in requests]
    assert starts == sorted(starts)


@pytest.mark.slow
def test_a_plain_window_moves_at_nearly_every_call(db):
    requests = steady_chat(db.create(), "gemini", 100, max_tokens=BUDGET)
    assert share_that_extends("gemini", requests) < 0.3


@pytest.mark.slow
def test_a_budget_in_turns_moves_in_steps_too(db):
    requests = steady_chat(db.create(), "openai-chat", 200, max_turns=80, stable=True)
    assert share_that_extends("openai-chat", requests) >= 0.9
    assert all(48 < len(request["messages"]) - 1 <= 80 for request in requests)


def test_the_window_follows_from_the_history_alone(db):
    chat = db.create()
    requests = steady_chat(chat, "anthropic", 30, max_tokens=300, stable=True)
    copy = db.create()
    copy.append(*(turn(each.role, *each.parts) for each in chat.turns().all()[:-1]))
    assert copy.context("anthropic", max_tokens=300, stable=True) == requests[-1]


def numbered(first, last):
    return (turn("user", str(seq)) for seq in range(first, last + 1))


def summary(text, first, last, role="user"):
    return Turn.new(role=role, text=text, replaces=(first, last))


def read(request):
    return " ".join(line[1] for line in outline("openai-chat", request))


@pytest.fixture
def summarized(db):
    chat = db.create()
    chat.append(turn("system", "1"), *numbered(2, 6), summary("A", 2, 4), *numbered(8, 1500))
    return chat


def test_the_summary_in_force_is_kept_however_old(summarized):
    request = context(summarized, max_turns=1, stable=True)
    assert read(request) == "1 A 1500"
    assert (spans(request.replaced), spans(request.omitted)) == ([(2, 4)], [(5, 6), (8, 1499)])
    assert not request.over_budget
    assert read(context(summarized, max_turns=1)) == "1 1500"


@pytest.mark.parametrize(
    ("later", "sent"),
    [
        (summary("B", 2, 20), "1 B"),
        (summary("B", 10, 20), "1 A B"),
        (summary("", 7, 7, "event"), "1"),
    ],
)
def test_only_the_summaries_in_force_are_kept(summarized, later, sent):
    summarized.append(later, *numbered(1502, 1510))
    assert read(context(summarized, max_turns=1, stable=True)) == f"{sent} 1510"


def test_a_fork_or_a_truncated_thread_has_the_summaries_of_its_own_history(summarized):
    before, after = summarized.fork(at=6), summarized.fork(at=9)
    summarized.append(summary("B", 2, 20))
    summarized.truncate(keep=10)
    before.append(*numbered(7, 9))
    after.append(*numbered(10, 12))
    sent = [read(context(chat, max_turns=1, stable=True)) for chat in (summarized, before, after)]
    assert sent == ["1 A 10", "1 9", "1 A 12"]


def test_older_summaries_take_at_most_half_of_the_budget(db):
    chat = db.create()
    for seq in range(1, 20, 2):
        chat.append(turn("user", "old"), summary(f"{seq} " + "word " * 60, seq, seq))
    chat.append(*numbered(21, 200))
    request = context(chat, max_tokens=400, stable=True)
    assert [text.split()[0] for _, text in outline("openai-chat", request) if "word" in text] == [
        "17",
        "19",
    ]
    assert not request.over_budget


def marks(request):
    holders = [request["system"], *(message["content"] for message in request["messages"])]
    blocks = (block for holder in holders for block in holder if "cache_control" in block)
    return {block["text"]: block["cache_control"] for block in blocks}


def test_cache_marks_end_the_prompt_the_summary_the_last_request_and_this_one(summarized):
    stored = {"type": "text", "text": "stored", "cache_control": {"type": "ephemeral"}}
    summarized.append({"role": "user", "content": [stored]}, format="anthropic")
    summarized.append(turn("user", "q1"))
    options = {"max_turns": 100, "stable": True}
    first = context(summarized, "anthropic", cache=True, **options)
    assert marks(first) == {text: {"type": "ephemeral"} for text in ("1", "A", "q1")}
    summarized.append(turn("assistant", "a1"), turn("user", "q2"))
    second = context(summarized, "anthropic", cache="1h", **options)
    hour = {"type": "ephemeral", "ttl": "1h"}
    assert marks(second) == dict.fromkeys(("1", "A", "q1", "q2"), hour)

    def unmarked(request):
        def hook(block):
            return {key: value for key, value in block.items() if key != "cache_control"}

        return json.loads(request.proto.request, object_hook=hook)["messages"]

    assert unmarked(second)[:-2] == unmarked(first)
    assert context(summarized, cache=True, **options) == context(summarized, **options)
