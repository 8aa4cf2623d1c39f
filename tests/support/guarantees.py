"""A checker for each guarantee, over what clients saw. ERASED has its own, in erased.py."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Write(NamedTuple):
    """An append that was acknowledged. No two payloads in a history are equal."""

    thread: str
    payloads: list[bytes]
    seqs: list[int]
    # What a later retry with the same request id answered.
    seqs_again: list[int] | None = None
    # The fence of the lease under which it was sent.
    fence: int = 0


class Stored(NamedTuple):
    seq: int
    payload: bytes


class Fork(NamedTuple):
    """A fork of a thread that only grows, and what was appended to it."""

    id: str
    source: str
    at: int
    own: list[bytes]


class Enqueued(NamedTuple):
    """An Enqueue that was acknowledged, and the clock of the test when it was sent and answered."""

    thread: str
    payloads: list[bytes]
    sent: float
    answered: float


class Search(NamedTuple):
    word: str
    # The threads that held the word when the search began, and still did when it ended.
    expected: set[str]
    found: set[str]


class Seen(NamedTuple):
    """An event. `detail` is the range of an append, or the change and fence of a lease."""

    thread: str
    kind: str
    detail: tuple = ()


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    # The payloads of appends that the daemon refused.
    refused: list[bytes] = field(default_factory=list)
    enqueued: list[Enqueued] = field(default_factory=list)
    forks: list[Fork] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    # What a watcher got while the faults went on, and what a replay gave after them.
    watched: list[Seen] = field(default_factory=list)
    replayed: list[Seen] = field(default_factory=list)
    # Each thread that is left, as it was read at the end, once its inbox was accepted.
    threads: dict[str, list[Stored]] = field(default_factory=dict)

    def payloads(self, thread):
        return [turn.payload for turn in self.threads.get(thread, [])]

    def copies(self):
        """How often each thread holds each payload."""
        return Counter((id, payload) for id in self.threads for payload in self.payloads(id))


def check_durable(history):
    copies = history.copies()
    for write in history.writes:
        assert any(copies[write.thread, p] for p in write.payloads), f"DURABLE: lost {write}"


def check_atomic(history):
    copies = history.copies()
    for write in history.writes:
        present = {bool(copies[write.thread, payload]) for payload in write.payloads}
        assert len(present) == 1, f"ATOMIC: only part of {write} is stored"
    leaked = {payload for _, payload in copies}.intersection(history.refused)
    assert not leaked, f"ATOMIC: refused writes left {leaked}"


def check_once(history):
    repeated = [place for place, count in history.copies().items() if count > 1]
    assert not repeated, f"ONCE: stored more than once: {repeated}"
    for write in history.writes:
        assert write.seqs_again in (None, write.seqs), f"ONCE: another answer to {write}"


def check_ordered(history):
    places = {}
    for id, turns in history.threads.items():
        seqs = [turn.seq for turn in turns]
        assert seqs == list(range(1, len(turns) + 1)), f"ORDERED: {id} is numbered {seqs}"
        places |= {(id, turn.payload): turn.seq for turn in turns}
    for write in history.writes:
        seqs = [places.get((write.thread, payload)) for payload in write.payloads]
        assert seqs == write.seqs, f"ORDERED: {write} is stored at {seqs}"


def check_exact(history):
    sent = {payload for write in history.writes + history.enqueued for payload in write.payloads}
    sent.update(history.refused, *(fork.own for fork in history.forks))
    strangers = {payload for _, payload in history.copies()} - sent
    assert not strangers, f"EXACT: no one sent {strangers}"


def check_isolated(history):
    copies = history.copies()
    for fork in history.forks:
        expected = history.payloads(fork.source)[: fork.at] + fork.own
        assert history.payloads(fork.id) == expected, f"ISOLATED: {fork} has other turns"
        assert not any(copies[fork.source, p] for p in fork.own), f"ISOLATED: {fork} leaked"


def check_fenced(history):
    """In the order of the log, each append came while its writer's lease, or none, was held."""
    fences = {(write.thread, write.seqs[0]): write.fence for write in history.writes}
    held = {}
    for thread, kind, detail in history.replayed:
        if kind == "lease_changed":
            change, fence = detail
            assert not (change == "acquired" and held.get(thread)), f"FENCED: two hold {thread}"
            held[thread] = fence if change == "acquired" else 0
        elif kind == "appended" and (fence := fences.get((thread, detail[0]))) is not None:
            assert fence == held.get(thread, 0), f"FENCED: {fence} wrote {thread} {detail}"


def check_delivered(history):
    """Each enqueued turn is in the history once, after all that were acknowledged before it."""
    copies = history.copies()
    seqs = {(id, turn.payload): turn.seq for id, turns in history.threads.items() for turn in turns}
    placed = []
    for each in history.enqueued:
        counts = [copies[each.thread, payload] for payload in each.payloads]
        assert set(counts) == {1}, f"DELIVERED: {each} is in the history {counts} times"
        first, *rest = (seqs[each.thread, payload] for payload in each.payloads)
        assert rest == [first + n + 1 for n in range(len(rest))], f"DELIVERED: {each} is split"
        placed.append((first, each))
    latest_sent = {}
    for _, each in sorted(placed):
        sent = latest_sent[each.thread] = max(latest_sent.get(each.thread, 0), each.sent)
        assert sent <= each.answered, f"DELIVERED: {each} was overtaken"


def check_gapless(history):
    assert history.watched == history.replayed, "GAPLESS: the watcher saw another log"
    appends = Counter((s.thread, s.detail) for s in history.watched if s.kind == "appended")
    for write in history.writes:
        times = appends[write.thread, (write.seqs[0], write.seqs[-1])]
        assert times == 1, f"GAPLESS: {write} was seen {times} times"


def check_fresh(history):
    for search in history.searches:
        assert search.found == search.expected, f"FRESH: {search}"


CHECKERS = {
    "DURABLE": check_durable,
    "ATOMIC": check_atomic,
    "ONCE": check_once,
    "ORDERED": check_ordered,
    "EXACT": check_exact,
    "ISOLATED": check_isolated,
    "FENCED": check_fenced,
    "DELIVERED": check_delivered,
    "GAPLESS": check_gapless,
    "FRESH": check_fresh,
}


def check_all(history):
    for check in CHECKERS.values():
        check(history)
