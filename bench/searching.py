"""Search, beside SQLite's FTS5 over the same turns."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

from bench.corpus import Message
from bench.invented import VOCABULARY
from bench.lab import Lab
from bench.report import Result
from bench.timing import Times, interleaved, ms, timed

TOP = 20
_COMMON = "common words"


def search(lab: Lab) -> Iterator[Result]:
    large, kinds = lab.large, queries(lab.corpus.originals, 2 * lab.sizes.rounds)
    times = defaultdict[tuple[str, str], Times](Times)
    with large.daemon.connect() as db, closing(_fts5(large.source, lab.folder())) as fts5:
        sides: dict[str, Callable[[str], object]] = {
            "threadd": lambda query: db.search(query, limit=TOP).all(),
            "FTS5": partial(_top_threads, fts5),
        }
        for find in sides.values():
            if not find(kinds[_COMMON][0]):
                raise RuntimeError("a common word was not found")
        for kind, asked in kinds.items():
            # No query is timed twice, so no side gains from a cache.
            for name, find in interleaved(sides, len(asked)):
                query = asked[len(times[name, kind])]
                times[name, kind].append(timed(partial(find, query)))

    for kind in kinds:
        ours, theirs = times["threadd", kind], times["FTS5", kind]
        ratio, p95 = theirs.median / ours.median, ours.percentile(95)
        yield Result(
            f"Search {large.turns:,} turns, {kind}",
            f"{ms(ours.median)} (p95 {ms(p95)})",
            f"FTS5 {ms(theirs.median)} (p95 {ms(theirs.percentile(95))})",
            f"{ratio:.1f}× the speed",
            "p95 under 50 ms" + ("; at least 10×" if kind == _COMMON else ""),
            p95 < 0.05 and (kind != _COMMON or ratio >= 10),
        )


def after_append(lab: Lab) -> Iterator[Result]:
    """Each word is searched for in all three ways, since words differ much in their cost."""
    words = queries(lab.corpus.originals, 4 * lab.sizes.rounds)[_COMMON]
    messages, times = lab.corpus.messages(), defaultdict[str, Times](Times)
    with lab.large.daemon.connect() as db:

        def find(word: str) -> None:
            db.search(word, limit=TOP).all()

        thread = db.create()
        thread.append(next(messages))
        before: dict[str, Callable[[str], object]] = {
            "idle": lambda _: None,
            "an append": lambda _: thread.append(next(messages)),
            "an append, for a word in it": lambda word: thread.append(
                {"role": "user", "content": f"What about the {word}?"}
            ),
        }
        for name, prepare in interleaved(before, len(words)):
            word = words[len(times[name])]
            find(word)  # This leaves nothing for the index to catch up on.
            prepare(word)
            times[name].append(timed(partial(find, word)))
        thread.delete()

    idle = times.pop("idle").median
    for name, after in times.items():
        yield Result(
            f"Search just after {name}",
            ms(after.median),
            f"idle {ms(idle)}",
            f"{after.median / idle:.2f}× the time",
            "under 2×",
            after.median < 2 * idle,
        )


def queries(chats: list[list[Message]], count: int) -> dict[str, list[str]]:
    """`count` queries of each kind, which mean the same to threadd and to FTS5."""
    said = (m["content"] for chat in chats for m in chat if m["role"] == "user")
    sentences = [re.findall(r"[a-z]+", text.lower()) for text in said]
    words = Counter(word for sentence in sentences for word in sentence if len(word) > 4)
    pairs = Counter(p for s in sentences for p in pairwise(s) if min(map(len, p)) > 3)
    common = [word for word, _ in words.most_common(4 * count)]
    return {
        _COMMON: common[:count],
        "rare words": VOCABULARY[5000 : 5000 + count],
        "two words": [" ".join(common[at : at + 2]) for at in range(count, 3 * count, 2)],
        "phrases": [f'"{first} {second}"' for (first, second), _ in pairs.most_common(count)],
        "prefixes": [f"{word[:4]}*" for word in common[3 * count :]],
    }


def _fts5(source: Path, folder: Path) -> sqlite3.Connection:
    db = sqlite3.connect(folder / "fts5.db")
    db.execute("pragma mmap_size = 4000000000")
    db.execute("pragma cache_size = -200000")
    db.execute("create virtual table turns using fts5(text, thread unindexed, tokenize = porter)")
    with db, source.open("rb") as lines:
        chats = enumerate(map(json.loads, lines))
        rows = ((_text(message), thread) for thread, chat in chats for message in chat)
        db.executemany("insert into turns values (?, ?)", rows)
        db.execute("insert into turns(turns) values ('optimize')")
    return db


def _text(message: Message) -> str:
    calls = (" ".join(call["function"].values()) for call in message.get("tool_calls") or ())
    return " ".join([message.get("content") or "", *calls])


def _top_threads(db: sqlite3.Connection, query: str) -> list[str]:
    """A snippet from each of the best threads. FTS5 makes snippets only for the rows fetched."""
    statement = """
        select thread, snippet(turns, 0, '[', ']', '…', 32) from turns where turns match ?
        order by rank
    """
    best: dict[int, str] = {}
    with closing(db.execute(statement, [query])) as rows:
        for thread, snippet in rows:
            best.setdefault(thread, snippet)
            if len(best) == TOP:
                break
    return list(best.values())
