"""An overlay of records and of writes shows what the daemon's own transaction does."""

import random
from functools import partial
from itertools import product

import pytest

from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.lane import UNGUARDED, Lane
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.overlay import Changes, Overlay, OverlayWriter
from threadd.daemon.storage.lmdb.transaction import LmdbReader

KEYS = [bytes(key) for size in (1, 2, 3) for key in product(b"\0a\xff", repeat=size)]
TOPICS = [b"a" * 16, b"b" * 16]


def write_at_random(new_writer, commit, chance):
    for _ in range(10):
        writer = new_writer()
        for key in chance.choices(KEYS, k=5):
            writer.put(key, chance.randbytes(2)) if chance.random() < 0.6 else writer.delete(key)
        writer.log(chance.choice([b"", *TOPICS]), chance.randbytes(2))
        if chance.random() < 0.1:
            writer.trim_log(chance.randint(0, writer.log_head()))
        commit(writer)


def view(txn):
    ranges = product([b"", b"a", b"\xff"], [b"", b"a"], [None, b"a", b"\xff"], [False, True])
    return (
        [txn.get(key) for key in KEYS],
        [list(txn.scan(*bounds, reverse=reverse)) for *bounds, reverse in ranges],
        (txn.log_floor(), txn.log_head()),
        [txn.read_log(*query) for query in product(range(32), [1, 4, 99], [None, *TOPICS])],
    )


@pytest.mark.parametrize("seed", range(10))
def test_it_equals_a_replay(tmp_path, seed):
    database, chance = Database(tmp_path, Lane()), random.Random(seed)
    try:
        write_at_random(database.writer, database.commit, chance)
        database.checkpoint()
        write_at_random(database.writer, database.commit, chance)
        with database.tables.env.begin(database.tables.data) as txn:
            base = LmdbReader(database.tables, txn, 0)
            assert view(base) != view(database.reader())
            changes = Changes(base)
            for record in database.pending()[1]:
                changes.replay(record)
            assert view(Overlay(base, changes)) == view(database.reader())

            overlay_writer = partial(OverlayWriter, base, changes, Clock(), UNGUARDED)
            write_at_random(overlay_writer, OverlayWriter.write_log, random.Random(seed))
            write_at_random(database.writer, database.commit, random.Random(seed))
            assert view(Overlay(base, changes)) == view(database.reader())
    finally:
        database.close()
