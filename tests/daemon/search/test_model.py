"""Random histories, searched through a daemon and by brute force."""

import random
from dataclasses import dataclass

import pytest
from support.turns import turn

WORDS = ["ant", "bee", "cat", "dog", "eel", "fox"]


@dataclass(eq=False)
class Said:
    words: set


@dataclass
class Model:
    turns: list
    title: set
    user: str


def expected(threads, wanted, unwanted, user):
    """The seqs of each hit. `threads` is oldest first."""

    def words(thread):
        return thread.title.union(*(said.words for said in thread.turns))

    eligible = {
        id: thread
        for id, thread in threads.items()
        if user in (None, thread.user) and wanted <= words(thread) and not unwanted & words(thread)
    }
    hits, claimed = {}, set()
    for id, thread in eligible.items():
        own = {seq: said for seq, said in enumerate(thread.turns, 1) if said not in claimed}
        claimed.update(own.values())
        for matches in wanted.issubset, wanted.intersection:
            seqs = [seq for seq, said in own.items() if matches(said.words)]
            if seqs or matches(thread.title):
                hits[id] = seqs
                break
    return hits


def change(db, threads, dice, new_id):
    action = dice.choice(["create", *["append"] * 5, "fork", "fork", "truncate", "delete", "title"])
    user = dice.choice("ab")
    if action == "create" or not threads:
        db.create(new_id, user=user)
        threads[new_id] = Model([], set(), user)
        return
    id = dice.choice(list(threads))
    thread, model = db.thread(id), threads[id]
    point = dice.randint(len(model.turns) // 3, len(model.turns))
    if action == "append":
        said = [
            Said(set(dice.sample(WORDS, dice.randint(1, 2)))) for _ in range(dice.randint(1, 2))
        ]
        thread.append(*(turn("user", " ".join(sorted(one.words))) for one in said))
        model.turns += said
    elif action == "fork":
        thread.fork(at=point, id=new_id, user=user)
        threads[new_id] = Model(model.turns[:point], model.title, user)
    elif action == "truncate":
        thread.truncate(keep=point)
        del model.turns[point:]
    elif action == "delete":
        thread.delete()
        del threads[id]
    else:
        model.title = set(dice.sample(WORDS, dice.randint(0, 1)))
        thread.update(title=" ".join(model.title))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_search_agrees_with_a_model(db, seed):
    dice, threads, found = random.Random(seed), {}, 0
    for step in range(150):
        change(db, threads, dice, str(step))
        if step % 3:
            continue
        *wanted, other = dice.sample(WORDS, dice.randint(2, 4))
        unwanted = {other} if dice.random() < 0.3 else set()
        query = " ".join([*wanted, *(f"-{word}" for word in unwanted)])
        user = dice.choice([None, None, "a"])
        hits = list(db.search(query, user=user, turns_per_hit=100))
        got = {hit.thread.id: sorted(found.seq for found in hit.turns) for hit in hits}
        assert got == expected(threads, set(wanted), unwanted, user), f"FRESH: {query}"
        best = [hit.score for hit in db.search(query, user=user, limit=2)]
        assert best == pytest.approx([hit.score for hit in hits[:2]], rel=0.1)
        found += len(hits)
    assert found > 20
