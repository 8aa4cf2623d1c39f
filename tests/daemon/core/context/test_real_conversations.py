import json
import math

import pytest
from support.cli import Cli
from support.requests import context, outline, outline_of, spans
from support.vendors import FORMATS

from threadd.formats.messages import to_turn
from threadd.formats.messages.request.dialogue import OPENING
from threadd.formats.messages.request.tool_pairs import NO_RESULT


def check_window(thread, format, turns, **budget):
    """The request holds exactly the turns that it does not report as omitted."""
    request = context(thread, format, **budget)
    omitted = {seq for first, last in spans(request.omitted) for seq in range(first, last + 1)}
    expected = outline_of(turn for seq, turn in enumerate(turns, 1) if seq not in omitted)
    expected += [("result", NO_RESULT)] * (expected[-1][0] == "call")
    assert [line for line in outline(format, request) if line != ("user", OPENING)] == expected
    assert omitted.isdisjoint({1, len(turns)})
    assert len(turns) - 1 - len(omitted) <= budget.get("max_turns", len(turns))
    is_over = request.estimated_tokens > budget.get("max_tokens", math.inf)
    assert request.over_budget == is_over
    assert not is_over or len(turns) - len(omitted) <= 3
    return request


@pytest.fixture(scope="module")
def airline(daemon, shared_data):
    """Each conversation's messages, turns and thread, and its forks: halfway, and at a call."""
    lines = (shared_data / "openai-chat/airline.jsonl").read_text().splitlines()
    assert len(lines) == 200
    conversations = []
    with daemon.connect(namespace="context-airline") as db:
        for line in lines:
            messages = json.loads(line)["messages"]
            turns = [to_turn("openai-chat", message) for message in messages]
            chat = db.create()
            chat.append(*messages)
            calls = [seq for seq, message in enumerate(messages, 1) if message.get("tool_calls")]
            points = len(turns) // 2, max(calls, default=2)
            forks = [(chat.fork(at=at), turns[:at]) for at in points]
            conversations.append((messages, turns, chat, forks))
        yield conversations


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_every_airline_conversation_at_several_budgets_and_fork_points(airline, format):
    requests = []
    for messages, turns, chat, forks in airline:
        whole = check_window(chat, format, turns)
        assert format != "openai-chat" or (whole, whole.repairs) == ({"messages": messages}, [])
        requests.append(check_window(chat, format, turns, max_tokens=3000))
        budgets = {"max_tokens": 2200}, {"max_turns": 4}
        for (fork, its_turns), budget in zip(forks, budgets, strict=True):
            requests.append(check_window(fork, format, its_turns, **budget))
    assert sum(bool(request.omitted) for request in requests) > 400
    assert sum(fix.kind == "unanswered_call" for sent in requests for fix in sent.repairs) > 200


@pytest.mark.slow
def test_imported_coding_sessions_in_every_format(db, daemon, namespace, shared_data):
    Cli(daemon.home, namespace)(
        "import", str(shared_data / "claude-code"), str(shared_data / "codex")
    )
    threads = [db.thread(info.id) for info in db.list()]
    assert len(threads) == 9
    for thread in threads:
        for format in FORMATS:
            whole, window = context(thread, format), context(thread, format, max_tokens=4000)
            assert outline(format, window)[-1] == outline(format, whole)[-1]
            kinds = {repair.kind for repair in whole.repairs + window.repairs}
            assert kinds.isdisjoint({"unanswered_call", "orphan_result"})
    compacted = db.thread("258c7280-ae70-4798-800f-63464d01a85d").context("anthropic")
    assert len(compacted.replaced) == 1
    assert outline("anthropic", compacted)[0][1].startswith("This session is being continued")
