"""What Context needs of a store: reading back through a fork's ancestors."""

from support.requests import context, outline, spans
from support.turns import call, result, turn

from threadd import v1
from threadd.formats.messages.request.tool_pairs import NO_RESULT


def test_a_fork_of_a_deleted_thread_under_a_budget(db):
    source = db.create()
    source.append(turn("system", "1"), *(turn("user", str(seq)) for seq in range(2, 40)))
    source.append(turn("assistant", call("a")), turn("tool", result("a")))
    fork = source.fork(at=40)
    source.delete()
    fork.append(turn("user", "summary", replaces=v1.Range(first=2, last=20)), turn("user", "42"))

    request = context(fork, "anthropic", max_turns=4)
    assert outline("anthropic", request) == [
        ("system", "1"),
        ("user", "summary"),
        ("user", "39"),
        ("call", "look", "{}"),
        ("result", NO_RESULT),
        ("user", "42"),
    ]
    assert (spans(request.replaced), spans(request.omitted)) == ([(2, 20)], [(21, 38)])
    assert [(repair.seq, repair.kind) for repair in request.repairs] == [(40, "unanswered_call")]


def test_a_stable_window_finds_its_summary_in_a_forks_ancestor(db):
    source = db.create()
    source.append(turn("user", "1"), turn("user", "summary", replaces=v1.Range(first=1, last=1)))
    source.append(turn("user", "3"), turn("user", "later", replaces=v1.Range(first=1, last=3)))
    fork = source.fork(at=3)
    source.delete()
    fork.append(*(turn("user", str(seq)) for seq in range(4, 40)))

    request = context(fork, max_turns=1, stable=True)
    assert outline("openai-chat", request) == [("user", "summary"), ("user", "39")]
