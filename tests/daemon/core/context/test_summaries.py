import pytest
from support.requests import context, outline, spans
from support.turns import call, result, turn

from threadd import v1


def summary(first, last, *parts, role="user"):
    return turn(role, *parts, replaces=v1.Range(first=first, last=last))


def numbered(db, length):
    """A thread with a system prompt, in which each turn says its seq."""
    chat = db.create()
    chat.append(turn("system", "1"), *(turn("user", str(seq)) for seq in range(2, length + 1)))
    return chat


def read(request):
    return " ".join(line[1] for line in outline("openai-chat", request))


@pytest.mark.parametrize(
    ("summaries", "sent", "replaced"),
    [
        ([(2, 4, "A")], "1 A 5 6", [(2, 4)]),
        ([(1, 6, "A")], "1 A", [(2, 6)]),
        ([(1, 1, "A")], "1 A 2 3 4 5 6", []),
        ([(5, 5, "A"), (2, 3, "B")], "1 B 4 A 6", [(2, 3), (5, 5)]),
        ([(2, 4, "A"), (4, 5, "B")], "1 A B 6", [(2, 5)]),
        ([(2, 3, "A"), (2, 5, "B")], "1 B 6", [(2, 5), (7, 7)]),
        ([(2, 3, "A"), (1, 7, "B")], "1 B", [(2, 7)]),
    ],
)
def test_a_summary_stands_in_the_place_of_its_turns(db, summaries, sent, replaced):
    chat = numbered(db, 6)
    for fields in summaries:
        chat.append(summary(*fields))
    request = context(chat)
    assert (read(request), spans(request.replaced), request.omitted) == (sent, replaced, [])


def test_an_event_replaces_turns_with_nothing(db):
    chat = numbered(db, 6)
    chat.append(summary(1, 6, role="event"), turn("user", "8"))
    request = context(chat)
    assert (read(request), spans(request.replaced)) == ("1 8", [(2, 6)])


def test_a_summary_is_as_new_as_when_it_was_written(db):
    chat = numbered(db, 8)
    chat.append(summary(2, 4, "A"), turn("user", "10"))
    request = context(chat, max_turns=3)
    assert read(request) == "1 A 8 10"
    assert (spans(request.replaced), spans(request.omitted)) == ([(2, 4)], [(5, 7)])
    request = context(chat, max_turns=1)
    assert (read(request), request.replaced, spans(request.omitted)) == ("1 10", [], [(2, 9)])


def test_a_fresh_summary_does_not_crowd_out_the_newest_turn(db):
    chat = numbered(db, 8)
    chat.append(summary(2, 4, "A"))
    assert read(context(chat, max_turns=1)) == "1 A 8"


def test_before_its_summary_a_fork_has_the_turns_themselves(db):
    chat = numbered(db, 4)
    chat.append(summary(2, 3, "A"))
    assert read(context(chat.fork(at=4))) == "1 2 3 4"


@pytest.fixture
def with_call(db):
    chat = numbered(db, 2)
    chat.append(turn("assistant", call("a"), call("b")), turn("tool", result("a", "4")))
    chat.append(turn("tool", result("b", "5")), turn("user", "6"), turn("user", "7"))
    return chat


@pytest.mark.parametrize(
    ("first", "last", "sent", "replaced"),
    [
        (2, 3, "1 A look look 4 5 6 7", [(2, 2)]),
        (2, 4, "1 A look look 4 5 6 7", [(2, 2)]),
        (2, 5, "1 A 6 7", [(2, 5)]),
        (4, 6, "1 2 look look 4 5 A 7", [(6, 6)]),
    ],
)
def test_a_summary_never_parts_a_call_from_its_result(with_call, first, last, sent, replaced):
    with_call.append(summary(first, last, "A"))
    request = context(with_call)
    assert (read(request), spans(request.replaced), request.repairs) == (sent, replaced, [])


def test_a_result_that_arrives_after_the_summary_finds_its_call(db):
    chat = numbered(db, 3)
    chat.append(turn("assistant", call("a")), summary(1, 4, "A"), turn("tool", result("a", "6")))
    request = context(chat)
    assert (read(request), request.repairs) == ("1 A look 6", [])


def test_a_short_result_replaces_a_long_one(with_call):
    with_call.append(summary(4, 4, result("a", "short"), role="tool"))
    request = context(with_call)
    assert (read(request), spans(request.replaced)) == ("1 2 look look short 5 6 7", [(4, 4)])
    assert request.repairs == []
    assert read(context(with_call, max_turns=2)) == "1 6 7"
