"""Scores the turns of the candidate threads. This runs in the search worker.

A turn's score is the sum of three parts, each about a logarithm of how unlikely it is by chance:
BM25 over the turn and its two neighbours, the words of its whole thread, and nearness in meaning.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from threadd.daemon.search.recall import evidence
from threadd.daemon.search.recall.evidence import Evidence, Mention, Population, bits
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.matching import Scope, within_each
from threadd.daemon.search.text.translation import TierQuery

_SATURATION = 1.2  # This is BM25's k1.
_SOFTNESS = 0.5
_FINALISTS = 32
# What one standard deviation of nearness is worth: in a thread's nearest turn, which mostly ranks
# the thread, and in a turn and its neighbours, which mostly choose the passage.
_THREADS_MEANING = 1.2
_MEANING = 0.4
_NEIGHBOURS_MEANING = 0.3


class Near(NamedTuple):
    """A document that is nearer in meaning to the question than most."""

    owner: bytes
    seq: int
    place: int
    # The offset in its text of the piece that is nearest.
    start: int
    # How much nearer it is than the mean, in standard deviations.
    nearness: float


class Candidate(NamedTuple):
    uid: bytes
    scope: Scope
    message_count: int


class Centre(NamedTuple):
    """The turn around which a passage is made. Seq 0 stands for the title and the summary."""

    score: float
    uid: bytes
    owner: bytes
    seq: int
    # Where in its text the meaning is nearest.
    start: int


class Shape(NamedTuple):
    """What the caller wants of the passages."""

    per_thread: int
    neighbours: int


class _Thread(NamedTuple):
    uid: bytes
    # Its score as a whole, which each of its turns shares.
    score: float
    mentions: list[Mention]
    near: list[Near]

    def promise(self, weights: list[float]) -> tuple[float, bytes]:
        """Its score, with only its best mention standing for the best turn."""
        score = self.score
        for best in self.mentions[:1]:
            score += sum(weights[n] for n in bits(best.clauses)) * _saturated(best.strength)
        return score, self.uid

    def centres(self, weights: list[float], shape: Shape) -> Iterator[Centre]:
        scored = _turn_scores(self.mentions, self.near, weights)
        whole = self.score + _runners_up([score for score, _ in scored])
        starts = {one.seq: one.start for one in self.near}
        for score, turn in islice(_apart(scored, shape.neighbours), shape.per_thread):
            yield Centre(whole + score, self.uid, turn.owner, turn.seq, starts.get(turn.seq, 0))


def rank(
    index: Index,
    asked: TierQuery,
    candidates: Sequence[Candidate],
    among: Population,
    near: Sequence[Near],
    shape: Shape,
    limit: int,
) -> list[Centre]:
    """The best centres, in a total order."""
    scopes = [candidate.scope for candidate in candidates]
    found = evidence.gather(index.searcher, asked, scopes, among, limit)
    weights = found.weights
    matching = []
    each = zip(candidates, found.mentions, within_each(scopes, near), strict=True)
    for candidate, mentions, own_near in each:
        if mentions or own_near:
            score = _thread_score(mentions, found, candidate.message_count)
            score += _THREADS_MEANING * max((one.nearness for one in own_near), default=0)
            matching.append(_Thread(candidate.uid, score, mentions, own_near))

    # Scoring each turn costs the most, so it is done only for the most promising threads.
    finalists = heapq.nlargest(max(_FINALISTS, 2 * limit), matching, lambda it: it.promise(weights))
    centres = (centre for thread in finalists for centre in thread.centres(weights, shape))
    return heapq.nlargest(limit, centres)


def _thread_score(mentions: list[Mention], found: Evidence, message_count: int) -> float:
    """A word is worth less the likelier a thread of this length is to have it."""
    sums = defaultdict[int, float](float)
    for mention in mentions:
        for clause in bits(mention.clauses):
            sums[clause] += mention.strength
    score = 0.0
    for clause, strength in sums.items():
        share = max(found.counts[clause], 1) / (found.total + 2)
        chance = 1 - (1 - share) ** max(message_count, 1)
        score -= math.log(chance) * _saturated(strength)
    return score


def _runners_up(scores: list[float]) -> float:
    """What a soft maximum adds to the best score, since any good turn may be the answer."""
    return _SOFTNESS * math.log(sum(math.exp((score - scores[0]) / _SOFTNESS) for score in scores))


def _turn_scores(
    mentions: list[Mention], near: list[Near], weights: list[float]
) -> list[tuple[float, Mention | Near]]:
    """The documents that match by words or by meaning, best first."""
    words_at = {mention.place: mention for mention in mentions}
    meaning_at = {one.place: one.nearness for one in near}
    turns: dict[int, Mention | Near] = {one.place: one for one in near}
    scored = []
    for place, turn in (turns | words_at).items():
        window: dict[int, float] = {}
        score = own = 0.0
        for at in (place - 1, place, place + 1):
            score += meaning_at.get(at, 0) * (_MEANING if at == place else _NEIGHBOURS_MEANING)
            if mention := words_at.get(at):
                for clause in bits(mention.clauses):
                    window[clause] = window.get(clause, 0) + mention.strength
                    own += weights[clause] * mention.strength * (at == place)
        for clause, strength in window.items():
            score += weights[clause] * _saturated(strength)
        # Of two turns that are each other's only matching neighbour, the better is the centre.
        scored.append((score, own, -place, turn))
    return [(score, turn) for score, _, _, turn in sorted(scored, reverse=True)]


def _apart(
    turns: list[tuple[float, Mention | Near]], neighbours: int
) -> Iterator[tuple[float, Mention | Near]]:
    """Skip each turn whose passage would overlap that of a better one."""
    taken: set[int] = set()
    for score, turn in turns:
        place = max(turn.place, 1)  # A title's passage is the start of its thread.
        places = range(place - neighbours, place + neighbours + 1)
        if taken.isdisjoint(places):
            taken.update(places)
            yield score, turn


def _saturated(strength: float) -> float:
    return strength / (strength + _SATURATION)
