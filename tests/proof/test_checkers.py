"""Each checker passes a good history, and fails on a history that breaks its guarantee."""

import pytest
from support.guarantees import (
    CHECKERS,
    Enqueued,
    Fork,
    History,
    Search,
    Seen,
    Stored,
    Write,
    check_all,
)


def stored(*payloads):
    return [Stored(seq, payload) for seq, payload in enumerate(payloads, 1)]


def good():
    log = [
        Seen("chat", "appended", (1, 2)),
        Seen("chat", "lease_changed", ("acquired", 1)),
        Seen("chat", "appended", (3, 3)),
        Seen("chat", "lease_changed", ("lapsed", 1)),
    ]
    return History(
        writes=[Write("chat", [b"a", b"b"], [1, 2], [1, 2]), Write("chat", [b"c"], [3], fence=1)],
        refused=[b"no"],
        enqueued=[Enqueued("bot", [b"1", b"2"], 0, 1), Enqueued("bot", [b"3"], 2, 3)],
        forks=[Fork("fork", "chat", 1, [b"own"])],
        searches=[Search("a", {"chat"}, {"chat"})],
        watched=list(log),
        replayed=list(log),
        threads={
            "chat": stored(b"a", b"b", b"c"),
            "fork": stored(b"a", b"own"),
            "bot": stored(b"1", b"2", b"3"),
        },
    )


def with_turns(thread, *payloads):
    return lambda history: history.threads.update({thread: stored(*payloads)})


def with_log(*order, only_watched=False):
    def spoil(history):
        history.watched = [history.replayed[index] for index in order]
        if not only_watched:
            history.replayed = history.watched

    return spoil


def with_more(field, item):
    return lambda history: getattr(history, field).append(item)


FAULTS = {
    "DURABLE: a lost write": with_turns("chat", b"a", b"b"),
    "DURABLE: a lost thread": lambda history: history.threads.pop("chat"),
    "ATOMIC: half a write": with_turns("chat", b"a", b"c"),
    "ATOMIC: a refused write stayed": with_turns("chat", b"a", b"b", b"c", b"no"),
    "ONCE: a repeated write": with_turns("chat", b"a", b"b", b"c", b"c"),
    "ONCE: another answer": with_more("writes", Write("chat", [b"c"], [3], [4])),
    "ORDERED: swapped turns": with_turns("chat", b"b", b"a", b"c"),
    "ORDERED: a gap": lambda history: history.threads["fork"].append(Stored(4, b"b")),
    "EXACT: a changed byte": with_turns("chat", b"a", b"B", b"c"),
    "ISOLATED: the fork lost a shared turn": with_turns("fork", b"own"),
    "ISOLATED: the source got the fork's turn": with_turns("chat", b"a", b"b", b"c", b"own"),
    "DELIVERED: a lost message": with_turns("bot", b"1", b"2"),
    "DELIVERED: a message accepted twice": with_turns("bot", b"1", b"2", b"3", b"3"),
    "DELIVERED: a message overtaken": with_turns("bot", b"3", b"1", b"2"),
    "DELIVERED: a burst out of order": with_turns("bot", b"2", b"1", b"3"),
    "FENCED: a write after the lease": with_log(0, 1, 3, 2),
    "FENCED: a stranger's write during it": with_log(1, 0, 2, 3),
    "FENCED: two holders": with_log(0, 1, 1, 2, 3),
    "GAPLESS: a missed event": with_log(0, 1, 2, only_watched=True),
    "GAPLESS: events out of order": with_log(1, 0, 2, 3, only_watched=True),
    "GAPLESS: a write that was never logged": with_log(1, 2, 3),
    "GAPLESS: a write logged twice": with_log(0, 0, 1, 2, 3),
    "FRESH: a missed write": with_more("searches", Search("a", {"chat"}, set())),
    "FRESH: a deleted thread": with_more("searches", Search("a", set(), {"chat"})),
}


def test_a_good_history_passes():
    check_all(good())
    assert {fault.partition(":")[0] for fault in FAULTS} == set(CHECKERS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_history_fails(fault):
    guarantee, history = fault.partition(":")[0], good()
    FAULTS[fault](history)
    with pytest.raises(AssertionError, match=guarantee):
        CHECKERS[guarantee](history)
