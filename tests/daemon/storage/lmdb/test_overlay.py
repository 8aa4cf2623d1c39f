"""A snapshot with the log's records on top shows what the daemon's own transaction does."""

import random
from itertools import product

import pytest

from threadd.daemon.storage.lane import Lane
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.overlay import Overlay
from threadd.daemon.storage.lmdb.transaction import LmdbReader

KEYS = [bytes(key) for size in (1, 2, 3) for key in product(b"\0a\xff", repeat=size)]
TOPICS = [b"a" * 16, b"b" * 16]


def write_at_random(database, chance):
    for _ in range(10):
        writer = database.writer()
        for key in chance.choices(KEYS, k=5):
            writer.put(key, chance.randbytes(2)) if chance.random() < 0.6 else writer.delete(key)
        writer.log(chance.choice([b"", *TOPICS]), chance.randbytes(2))
        if chance.random() < 0.1:
            writer.trim_log(chance.randint(0, writer.log_head()))
        database.commit(writer)


def view(txn):
    ranges = product([b"", b"a", b"\xff"], [b"", b"a"], [None, b"a", b"\xff"], [False, True])
    return (
        [txn.get(key) for key in KEYS],
        [list(txn.scan(*bounds, reverse=reverse)) for *bounds, reverse in ranges],
        (txn.log_floor(), txn.log_head()),
        [txn.read_log(*query) for query in product(range(22), [1, 4, 99], [None, *TOPICS])],
    )


@pytest.mark.parametrize("seed", range(10))
def test_it_equals_a_replay(tmp_path, seed):
    database, chance = Database(tmp_path, Lane()), random.Random(seed)
    try:
        write_at_random(database, chance)
        database.checkpoint()
        write_at_random(database, chance)
        with database.tables.env.begin(database.tables.data) as txn:
            base = LmdbReader(database.tables, txn, 0)
            assert view(base) != view(database.reader())
            assert view(Overlay(base, database.pending()[1])) == view(database.reader())
    finally:
        database.close()
