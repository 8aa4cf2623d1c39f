"""Verify's checks, against every way to lose, add or garble one row of a real store."""

import re
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import pytest
from support.clients import stand_in_line, thread_of, wait_until
from support.stock import stock

import threadd
from threadd import v1
from threadd.daemon.admin import audit
from threadd.daemon.admin.audit.auditor import INDEXES
from threadd.daemon.core import integrity
from threadd.daemon.storage import keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.lane import Lane
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.snapshots import read_snapshot
from threadd.daemon.storage.memory.transaction import MemoryReader, MemoryWriter, Tables
from threadd.daemon.storage.rows_pb2 import (
    RecordRow,
    ReferenceRow,
    SegmentRow,
    SharedStateRow,
    ThreadRow,
    TurnRow,
)
from threadd.testing import Daemon

TABLES = {**INDEXES, **audit.CHECKS}
# No other row tells of these, so nothing can show that one was lost.
STANDING_ALONE = {
    keys.REPLY,
    keys.WAITER,
    keys.ACCESS_TOKEN,
    keys.LAST_REVOCATION,
    keys.SHARED_STATE,
    keys.UNREFERENCED_BLOB,
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The rows and the log of a store whose daemon died halfway through freeing a thread."""
    with Daemon(tmp_path_factory.mktemp("daemon")) as daemon, daemon.connect(retry_for=0) as db:
        stock(db)
        token = v1.Token(name="ops", access="ACCESS_READ", all_namespaces=True)
        db.call(v1.CreateTokenRequest(token=token, secret="s" * 32))
        db.call(v1.MintTokenRequest(user="mia"))
        db.call(v1.MintTokenRequest(thread_id="empty"))
        db.call(v1.RevokeTokenRequest(name=db.call(v1.MintTokenRequest(user="bo")).token.name))
        doomed = thread_of(db, *map(str, range(500)))
        doomed.records.put("left", b"over")
        doomed.put_artifact(b"unused")
        wait_until(lambda: not db.stats().freeing)
        daemon.env["THREADD_DIE_AT"] = "while_freeing"
        daemon.restart()
        with daemon.connect(retry_for=0) as again, stand_in_line(again, "empty", "patient"):
            with suppress(threadd.Unavailable):
                again.thread(doomed.id).delete()
            daemon.wait()
        Database(daemon.home / "store", Lane()).close()  # It moves the log's writes into LMDB.
        with read_snapshot(daemon.home / "store") as txn:
            return dict(txn.scan(b"")), txn.read_log(0, 10_000)


def problems_in(rows, log=(), spoil=None):
    tables = Tables()
    tables.data.update(rows)
    writer = MemoryWriter(tables, Clock())
    writer.logged = [(topic, payload) for _, topic, payload in log]
    writer.commit()
    if spoil:
        spoil(tables)
    return audit.check(lambda *_: None, partial(nullcontext, MemoryReader(tables, 0))).listed


def kinds(rows):
    return {problem.kind for problem in problems_in(rows)}


def test_a_sound_store_has_rows_in_every_table_and_no_problem(stored):
    rows, log = stored
    assert {key[:1] for key in rows} == set(TABLES)
    assert problems_in(rows, log) == []


def test_every_table_is_checked():
    declared = Path(keys.__file__).read_text()
    names = re.findall(r'^(\w+) = b"."  # ', declared, re.MULTILINE)
    assert {getattr(keys, name) for name in names} == {*TABLES, keys.RESTORING}


@pytest.mark.slow
def test_any_lost_row_is_noticed(stored):
    rows, _ = stored
    # Without this one, the store is as it would be after one more step of freeing.
    [loose] = (key[1:] for key in rows if key[:1] == keys.UNREFERENCED_SEGMENT)
    next_to_go = max(key for key in rows if key.startswith(keys.turns(loose)))
    for key, value in rows.items():
        lone_record = key[:1] == keys.RECORD and not RecordRow.FromString(value).ttl
        if key[:1] not in STANDING_ALONE and not lone_record and key != next_to_go:
            assert kinds({k: v for k, v in rows.items() if k != key}), key


def test_a_row_too_many_in_any_index_is_named(stored):
    rows, _ = stored
    for table in [*INDEXES, b"?"]:
        like = next((key for key in rows if key[:1] == table), b"?")
        extra = like[:-1] + bytes([like[-1] ^ 0x80])
        found = problems_in(rows | {extra: rows.get(like, b"")})
        assert ("orphan", extra.hex()) in {(problem.kind, problem.key) for problem in found}, table


@pytest.mark.slow
def test_any_garbled_value_is_noticed(stored):
    rows, _ = stored
    for key, value in rows.items():
        # That one is only ever compared with its earlier self, so no value of it is wrong.
        if value and key != keys.LAST_REVOCATION:
            assert kinds(rows | {key: b"\xff" * len(value)}), key


def flip(data):
    return data[:-6] + bytes([data[-6] ^ 1]) + data[-5:]


def add_one(name):
    return lambda row: setattr(row, name, getattr(row, name) + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "kind", "spoil", "complaint"),
    [
        (keys.TURN, TurnRow, lambda row: setattr(row, "frame", flip(row.frame)), "checksum"),
        (keys.RECORD, RecordRow, lambda row: setattr(row, "frame", flip(row.frame)), "checksum"),
        (keys.TURN, TurnRow, add_one("messages"), "count of messages"),
        (keys.TURN, TurnRow, lambda row: setattr(row, "id_hash", b"other"), "disagrees"),
        (keys.THREAD, ThreadRow, lambda row: add_one("turn_count")(row.info), "turn"),
        (keys.THREAD, ThreadRow, lambda row: add_one("message_count")(row.info), "sort orders"),
        (keys.THREAD, ThreadRow, lambda row: row.info.tags.append("new"), "index of fields"),
        (keys.THREAD, ThreadRow, lambda row: setattr(row.info, "id", "other"), "thread ids"),
        (keys.THREAD, ThreadRow, add_one("expiry_timer"), "timers"),
        (keys.SEGMENT, SegmentRow, add_one("skip_base"), "pointers"),
        (keys.SEGMENT, SegmentRow, add_one("depth"), "pointers"),
        (keys.SHARED_STATE, SharedStateRow, lambda row: setattr(row, "key", "?"), "another's key"),
        (keys.SHARED_STATE, SharedStateRow, lambda row: setattr(row, "value", "{"), "JSON"),
        (keys.REFERENCE, ReferenceRow, lambda row: add_one("size")(row.artifact), "size"),
        (keys.ARTIFACT, v1.Artifact, lambda row: setattr(row, "sha256", "00"), "its id"),
    ],
)
def test_a_wrong_field_is_noticed_in_any_row(stored, table, kind, spoil, complaint):
    rows, _ = stored
    for key in (key for key in rows if key[:1] == table):
        is_sealed = table in (keys.THREAD, keys.SHARED_STATE)
        row = integrity.unseal(kind, key, rows[key]) if is_sealed else kind.FromString(rows[key])
        spoil(row)
        value = row.SerializeToString()
        found = problems_in(rows | {key: integrity.seal(key, value) if is_sealed else value})
        assert any(complaint in problem.message for problem in found), (key, found)


def test_state_is_checked_by_its_hashes_and_counts(stored):
    rows, _ = stored
    node = next(key for key, value in rows.items() if key[:1] == keys.STATE_NODE and b"xx" in value)
    assert kinds(rows | {node: flip(rows[node])}) == {"corrupt"}
    assert kinds(rows | {keys.state_count(node[1:]): keys.number(99)}) == {"inconsistent"}


def test_the_log_is_checked(stored):
    rows, log = stored
    [garbled] = problems_in(rows, [log[0]._replace(payload=b"\xff"), *log[1:]])
    assert garbled.message == "entry 1 of the change log: it cannot be read"
    [unlisted] = problems_in(rows, log, lambda tables: tables.topics.pop())
    assert unlisted.kind == "missing"


def test_a_log_that_leads_back_to_its_start_is_read_once(stored, monkeypatch):
    rows, log = stored
    circle = [log[0]._replace(topic=b""), log[1]._replace(position=0)]
    monkeypatch.setattr(MemoryReader, "read_log", lambda *_: circle)
    assert problems_in(rows)[-1].message == "entry 0 of the change log: it is out of order"


def test_only_so_many_problems_are_listed():
    assert len(problems_in({b"?%d" % number: b"" for number in range(1200)})) == 1000
