"""Recall: how often it finds the answer, and how fast."""

import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import threadd
from bench import searching
from bench.lab import Lab
from bench.report import Result
from bench.timing import Times, interleaved, ms, timed
from threadd import v1
from threadd.testing import Daemon

_PARAPHRASES = Path(__file__).with_name("paraphrases.txt")
_TARGETS = {1: 68, 5: 91, 10: 96}
_BUDGET = 2000
_EVIDENCE = "evidence"
_FILLER_TURNS = 4
_USERS = 10
_THREADS_OF_A_USER = 100
_PATIENCE_SECONDS = 1800

# The percentage of questions that were answered at each k, and with the evidence turn.
Figures = dict[int | str, float]


class Question(NamedTuple):
    user: str
    text: str
    # The thread id and the seq of each turn that answers it.
    evidence: set[tuple[str, int]]


def quality(lab: Lab) -> Iterator[Result]:
    """The same store is asked by words alone, and then with the default model."""
    with Daemon(lab.folder()) as daemon:
        with daemon.connect() as db:
            sets = {
                "LoCoMo questions": list(load_locomo(db, lab.data / "recall")),
                "model-labelled paraphrases": list(_load_paraphrases(db, lab)),
            }
            by_words = {name: measure(db, asked) for name, asked in sets.items() if asked}
        daemon.flags.append("--semantic")
        daemon.restart()
        with daemon.connect() as db:
            _wait_for_vectors(db)
            by_meaning = {name: measure(db, sets[name]) for name in by_words}

    for name, words in by_words.items():
        subject = f"Recall, {len(sets[name]):,} {name}"
        has_target = name.startswith("LoCoMo")
        yield Result(
            f"{subject}: a right thread in the first 1, 5 and 10",
            _at_each_k(words),
            "",
            "",
            f"at least {', '.join(map(str, _TARGETS.values()))}%" if has_target else "",
            all(words[k] >= target for k, target in _TARGETS.items()) if has_target else None,
        )
        meaning = by_meaning[name]
        yield Result(
            "The same with `--semantic`",
            _at_each_k(meaning),
            f"by words {_at_each_k(words)}",
            "",
            "none falls",
            all(meaning[k] >= words[k] for k in _TARGETS),
        )
        yield Result(
            f"The evidence turn within {_BUDGET:,} tokens, with `--semantic`",
            f"{meaning[_EVIDENCE]:.1f}%",
            f"by words {words[_EVIDENCE]:.1f}%",
            "",
            "does not fall",
            meaning[_EVIDENCE] >= words[_EVIDENCE],
        )


def speed(lab: Lab) -> Iterator[Result]:
    """The questions are sentences of the corpus, so their words are common in the whole store."""
    large, count = lab.large, 20 * lab.sizes.rounds
    said = (m["content"] for chat in lab.corpus.originals for m in chat if m["role"] == "user")
    sentences = sorted({text for text in said if 6 <= len(text.split()) <= 20})
    questions = random.Random(0).choices(sentences, k=count)
    pairs = searching.queries(lab.corpus.originals, 2 * lab.sizes.rounds)["two words"]
    times = defaultdict[str, Times](Times)
    with large.daemon.connect() as db:
        # A user's threads are scattered over the index, as they would be after months of use.
        ids = [thread.id for thread in db.list(sort="created")]
        chosen = random.Random(0).sample(ids, min(_USERS * _THREADS_OF_A_USER, len(ids)))
        db.batch(
            v1.UpdateRequest(thread_id=id, fields={"user": str(number % _USERS)})
            for number, id in enumerate(chosen)
        )
        sides: dict[str, Callable[[int], list[threadd.Hit] | list[threadd.Passage]]] = {
            "search": lambda n: db.search(pairs[n % len(pairs)], limit=searching.TOP).all(),
            "one user": lambda n: db.recall(questions[n], user=str(n % _USERS)).all(),
            "all users": lambda n: db.recall(questions[n]).all(),
        }
        if not all(ask(0) for ask in sides.values()):
            raise RuntimeError("common words were not found")
        for name, ask in interleaved(sides, count):
            times[name].append(timed(partial(ask, len(times[name]))))

    search = times.pop("search")
    for name, ours in times.items():
        ratio = ours.percentile(95) / search.percentile(95)
        yield Result(
            f"Recall in {large.turns:,} turns, for {name}",
            f"{ms(ours.median)} (p95 {ms(ours.percentile(95))})",
            f"a two-word search {ms(search.median)} (p95 {ms(search.percentile(95))})",
            f"{ratio:.1f}× the p95",
            "at most 2×" if name == "one user" else "",
            ratio <= 2 if name == "one user" else None,
        )


def load_locomo(db: threadd.Client, folder: Path) -> Iterator[Question]:
    """Store the conversations, if the folder has any, and yield their questions."""
    for path in sorted(folder.glob("*.json")):
        record = json.loads(path.read_bytes())
        for thread in record["threads"]:
            when = datetime.strptime(thread["when"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            turns = (threadd.Turn.new(message, created_at=when) for message in thread["messages"])
            db.create(thread["id"], user=record["user"], created_at=when).append(*turns)
        for asked in record["questions"]:
            evidence = {(thread, seq) for thread, seq in asked["evidence"]}
            yield Question(record["user"], asked["question"], evidence)


def _load_paraphrases(db: threadd.Client, lab: Lab) -> Iterator[Question]:
    """Each answer is in a thread of its own, amid other talk."""
    talk = (m for m in lab.corpus.messages() if m["role"] != "tool" and m["content"])
    lines = _PARAPHRASES.read_text(encoding="utf-8").splitlines()
    for question, answer in (line.split(" | ") for line in lines if not line.startswith("#")):
        before, after = (list(islice(talk, _FILLER_TURNS)) for _ in range(2))
        thread = db.create(user="paraphrases")
        thread.append(*before, {"role": "user", "content": answer}, *after)
        yield Question("paraphrases", question, {(thread.id, len(before) + 1)})


def measure(db: threadd.Client, questions: list[Question]) -> Figures:
    answered = Counter[int | str]()
    for user, text, evidence in questions:
        passages = db.recall(text, user=user)
        if passages.notice:
            raise RuntimeError(passages.notice)
        first, right = [one.thread.id for one in passages], {thread for thread, _ in evidence}
        answered.update(k for k in _TARGETS if right.intersection(first[:k]))
        fitting = db.recall(text, user=user, max_tokens=_BUDGET).all()
        given = {(one.thread.id, turn.seq) for one in fitting for turn in one.turns}
        answered[_EVIDENCE] += bool(given & evidence)
    keys: list[int | str] = [*_TARGETS, _EVIDENCE]
    return {key: 100 * answered[key] / len(questions) for key in keys}


def _wait_for_vectors(db: threadd.Client) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (semantic := db.stats().semantic) and semantic.backlog:
        if semantic.problem or time.monotonic() > deadline:
            raise RuntimeError(f"the turns were not embedded: {semantic}")
        time.sleep(0.5)


def _at_each_k(figures: Figures) -> str:
    return ", ".join(f"{figures[k]:.1f}" for k in _TARGETS) + "%"
