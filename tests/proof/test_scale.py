"""What has no limit works at sizes that break recursion, chains and single replies."""

import os

import pytest
from support.clients import said, texts, thread_of, wait_until

from threadd import Turn, v1

pytestmark = pytest.mark.slow


def sound_and_empty(db):
    """Deleting everything frees everything, however it was tangled."""
    ids = [info.id for info in db.list()]
    for start in range(0, len(ids), 1000):
        db.batch((v1.DeleteRequest(thread_id=id) for id in ids[start : start + 1000]), atomic=True)
    wait_until(lambda: not db.stats().freeing, timeout=600)
    return list(db.verify()) == []


def turn(text, **fields):
    return Turn.new(role="user", text=text, **fields).proto


@pytest.fixture
def db(own_daemon):
    with own_daemon.connect(timeout=600) as client:
        yield client


def test_forks_ten_thousand_deep(db):
    depth = 10_000
    db.create("0")
    for start in range(1, depth, 1000):
        forks = (
            v1.CreateForkRequest(
                source_id=str(n - 1),
                id=str(n),
                mode="live_snapshot",
                turns=[turn(f"word{n}", id=f"turn {n}", state_delta={"n": n})],
            )
            for n in range(start, start + 1000)
        )
        db.batch(forks, atomic=True)
    leaf = db.thread(str(depth))
    assert texts(leaf.turns()) == [f"word{n}" for n in range(1, depth + 1)]
    assert texts(leaf.turns(start="turn 2", end=3)) == ["word2", "word3"]
    assert leaf.info().lineage.depth == len(leaf.lineage()) == len(leaf.tree().all()) - 1 == depth
    assert leaf.diff("77").shared == leaf.fork(77).state["n"] == 77
    assert [hit.thread.id for hit in db.search("word5", role="user")] == ["5"]
    assert sound_and_empty(db)


def test_ten_thousand_pops_and_appends(db):
    chat = thread_of(db, "first", "last", id="chat")
    for start in range(0, 10_000, 1000):
        writes = []
        for n in range(start, start + 1000):
            writes.append(v1.TruncateRequest(thread_id="chat", pop=1))
            # Every other cycle keeps a turn, so that the history is made of many pieces.
            turns = [turn(f"kept {n}")] * (n % 2) + [turn("last", id=f"last {n}")]
            writes.append(v1.AppendRequest(thread_id="chat", turns=turns))
        db.batch(writes, atomic=True)
    expected = ["first", *(f"kept {n}" for n in range(1, 10_000, 2)), "last"]
    assert texts(chat.turns()) == expected
    assert [found.seq for found in chat.turns(start="last 9999")] == [len(expected)]
    assert sound_and_empty(db)


@pytest.mark.timeout(1800)
def test_a_million_turns(db):
    chat = db.create()
    for start in range(0, 1_000_000, 5000):
        chat.append(*(turn(f"word{n}") for n in range(start + 1, start + 5001)))
    assert texts(chat.turns(last=1)) == ["word1000000"]
    assert texts(chat.fork(500_000).turns(last=1)) == ["word500000"]
    assert chat.context(max_turns=1)["messages"] == [said("word1000000")]
    assert [found.seq for hit in db.search("word765432") for found in hit.turns] == [765_432]
    count = 0
    for count, found in enumerate(chat.turns(), 1):
        assert (found.seq, found.text) == (count, f"word{count}"), "ORDERED"
    assert count == 1_000_000
    chat.delete()
    assert db.stats().freeing
    assert sound_and_empty(db)


def test_a_turn_of_thirty_mebibytes(db):
    text = "needle " + os.urandom(10 * 2**20).hex(" ")
    chat = db.create()
    with chat.watch() as events:
        chat.append(said(text))
        assert texts(next(events).turns) == [text]
    [read] = chat.fork().turns()
    assert read.text == read.message["content"] == text
    assert [hit.thread.id for hit in db.search("needle", role="user")] == [chat.id]


def test_making_and_deleting_the_same_data_does_not_grow_the_store(own_daemon, db):
    turns = [turn(os.urandom(size).hex(" ", 64)) for size in [300, 2000, 20_000] * 60]
    file, sizes = os.urandom(200_000), []
    for _ in range(20):
        chat = db.create("chat", state={"k": "v" * 10_000})
        chat.append(*turns)
        chat.put_artifact(file)
        chat.records.put("k", file)
        fork = chat.fork(90, with_records=True)
        chat.delete()
        fork.delete()
        wait_until(lambda: not db.stats().freeing)
        files = (own_daemon.home / "store").rglob("*")
        sizes.append(sum(path.stat().st_size for path in files if path.is_file()))
    # The first rounds make the free pages that later ones use. One leaked round would show.
    one_round = sum(len(each.parts[0].text) for each in turns) // 2
    assert sizes[-1] - sizes[4] < one_round, sizes
