import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from threadd import Change, Conflict, InvalidInput, NotFound, Reason, v1


@pytest.fixture
def chat(db):
    return db.create()


@pytest.fixture
def records(chat):
    return chat.records


def contents(records, *args, **options):
    return [(record.key, record.value) for record in records.scan(*args, **options)]


def wait_until_gone(records, key):
    while records.get(key):
        time.sleep(0.01)


def test_a_value_comes_back_exactly(records):
    value = bytes(range(256))
    version = records.put("blå", value)
    record = records.get("blå".encode())
    assert (record.key, record.value) == ("blå".encode(), value)
    assert (record.version, record.expires_at) == (version, None)
    records.put("empty", b"")
    assert records.get("empty").value == b""
    assert records.get("missing") is None


def test_get_many_answers_each_key_in_its_place(records):
    records.write(Change.put("a", b"1"), Change.put("b", b"2"))
    found = records.get_many(["b", "missing", b"a", "b"])
    assert [record and record.value for record in found] == [b"2", None, b"1", b"2"]
    assert records.get_many([]) == []


def test_each_owner_has_its_own(db, daemon, namespace):
    with daemon.connect(namespace=namespace + "2") as other:
        owners = [db, other, db.create("x"), other.create("x"), db.create("y"), db.app("x")]
        owners += [db.app(""), db.user("x"), db.user("x", app="x"), db.user("", app="x")]
        for number, owner in enumerate(owners):
            owner.records.put("key", bytes([number]))
        for number, owner in enumerate(owners):
            assert contents(owner.records) == [(b"key", bytes([number]))]
            assert owner.records.delete_range() == 1


def test_generated_changes_and_scans_match_a_dict(records):
    rng, model = random.Random(8), {}

    def key(shortest=1):
        return bytes(rng.choices(b"\x00\x01a\xff", k=rng.randint(shortest, 3)))

    def span():
        prefix, start, end = key(0)[:2], rng.choice([b"", key()]), rng.choice([None, key()])
        inside = [k for k in sorted(model) if k.startswith(prefix) and start <= k]
        bounds = {"prefix": prefix, "start": start, "end": end}
        return bounds, [k for k in inside if end is None or k < end]

    for _ in range(80):
        changes, counts = [], []
        for _ in range(6):
            chosen, value, kind = key(), rng.randbytes(3), rng.random()
            if kind < 0.8:
                if_absent = kind < 0.2
                changes.append(Change.put(chosen, value, if_absent=if_absent))
                counts.append(int(not (if_absent and chosen in model)))
                model[chosen] = value if counts[-1] else model[chosen]
            elif kind < 0.92:
                changes.append(Change.delete(chosen))
                counts.append(int(model.pop(chosen, None) is not None))
            else:
                bounds, inside = span()
                changes.append(Change.delete_range(**bounds))
                counts.append(len([model.pop(k) for k in inside]))
        assert records.write(*changes).counts == counts
        (bounds, inside), descending, limit = span(), rng.random() < 0.5, rng.choice([None, 1, 3])
        wanted = [(k, model[k]) for k in sorted(inside, reverse=descending)[:limit]]
        assert contents(records, **bounds, descending=descending, limit=limit) == wanted
    assert contents(records) == sorted(model.items())


@pytest.mark.parametrize(("count", "size"), [(1100, 1), (5, 400_000)])
def test_reads_go_on_past_a_page(records, count, size):
    pairs = [(number.to_bytes(2), bytes([number % 256]) * size) for number in range(count)]
    records.write(*(Change.put(*pair) for pair in pairs))
    assert contents(records) == pairs
    assert contents(records, descending=True, limit=count - 1) == pairs[:0:-1]
    assert contents(records, keys_only=True) == [(key, b"") for key, _ in pairs]
    found = records.get_many(key for key, _ in pairs)
    assert [(record.key, record.value) for record in found] == pairs


def test_if_absent_keeps_the_first(records):
    version = records.put("key", b"first", if_absent=True)
    assert records.put("key", b"second", if_absent=True) is None
    assert (records.get("key").value, records.get("key").version) == (b"first", version)


def test_a_stale_version_is_refused_even_for_an_equal_value(records):
    stale = records.put("key", b"same", expected_version=0)
    records.delete("key")
    records.put("key", b"same")
    for version in (0, stale):
        with pytest.raises(Conflict) as refused:
            records.write(Change.put("other", b""), expected={"key": version})
        assert refused.value.reason == Reason.RECORD_MISMATCH
    assert records.get("other") is None


def test_racing_compare_and_sets_lose_no_update(records):
    def increment(_):
        while True:
            seen = records.get("count")
            try:
                return records.put("count", seen.value + b".", expected_version=seen.version)
            except Conflict:
                continue

    records.put("count", b"")
    with ThreadPoolExecutor(4) as pool:
        versions = set(pool.map(increment, range(20)))
    assert len(records.get("count").value) == len(versions) == 20


def test_once(records):
    version = records.put("key", b"first", request_id="r1")
    records.put("key", b"second")
    assert records.put("key", b"first", request_id="r1") == version
    assert records.get("key").value == b"second"


def test_an_expired_record_is_gone_for_every_call(records):
    records.write(
        Change.put("renewed", b"", ttl=0.02),
        Change.put("renewed", b"kept"),
        *(Change.put(key, b"", ttl=0.03) for key in "abc"),
    )
    wait_until_gone(records, "c")
    assert contents(records) == [(b"renewed", b"kept")]
    changes = Change.refresh("a"), Change.delete("b"), Change.put("c", b"", if_absent=True)
    assert records.write(*changes, expected={"a": 0}).counts == [0, 0, 1]


def test_refresh_starts_the_ttl_again(records):
    records.write(Change.put("timed", b"x", ttl=timedelta(hours=1)), Change.put("lasting", b""))
    before = records.get("timed")
    assert abs(before.expires_at - datetime.now(UTC) - timedelta(hours=1)) < timedelta(minutes=5)
    assert records.write(*map(Change.refresh, ["timed", "lasting", "none"])).counts == [1, 0, 0]
    after = records.get("timed")
    assert after.expires_at > before.expires_at
    assert (after.value, after.version) == (b"x", before.version)


def test_records_commit_with_turns_or_not_at_all(db, chat):
    put = chat.records.request(Change.put("key", b""))
    turns = [v1.Turn(role="user")]
    stale = v1.AppendRequest(thread_id=chat.id, turns=turns, expected_head=db.create().info().head)
    with pytest.raises(Conflict):
        db.batch([put, stale], atomic=True)
    assert chat.records.get("key") is None
    db.batch([put, v1.AppendRequest(thread_id=chat.id, turns=turns)], atomic=True)
    assert chat.records.get("key")
    assert chat.info().turn_count == 1


def test_a_write_needs_no_lease_and_leaves_the_thread_as_it_is(db, chat):
    with db.thread(chat.id).lock():
        before = chat.info()
        chat.records.put("key", b"")
        assert chat.info() == before


def test_a_fork_gets_its_own_copy_on_request(chat):
    chat.records.write(Change.put("kept", b"1"), Change.put("timed", b"", ttl=0.2))
    assert contents(chat.fork().records) == []
    fork = chat.fork(with_records=True)
    chat.records.put("kept", b"2")
    chat.delete()
    wait_until_gone(fork.records, "timed")
    assert contents(fork.records) == [(b"kept", b"1")], "ISOLATED"


def test_a_version_from_a_deleted_fork_does_not_match_in_its_namesake(chat):
    chat.records.put("key", b"")
    first = chat.fork(id="fork", with_records=True)
    version = first.records.get("key").version
    first.delete()
    with pytest.raises(Conflict):
        chat.fork(id="fork", with_records=True).records.put("key", b"", expected_version=version)


def test_records_die_with_their_owner(db, chat):
    chat.records.put("key", b"")
    chat.delete()
    for call in (chat.records.scan, chat.records.delete_range, lambda: chat.records.get("key")):
        with pytest.raises(NotFound):
            call()
    assert contents(db.create(chat.id).records) == []

    for user in ("mia", "mia2"):
        db.user(user, app="airline").records.put("key", b"", ttl=3600)
    assert db.erase("mia").records == 1
    assert contents(db.user("mia", app="airline").records) == []
    assert db.user("mia2", app="airline").records.get("key")


def test_the_longest_key_works_for_every_owner(db):
    key = b"\xff" * 400
    for owner in (db, db.create("t" * 1024), db.user("u" * 200, app="a" * 200), db.app("a" * 200)):
        owner.records.put(key, b"x", ttl=3600)
        assert contents(owner.records, key, end=key + b"\0", descending=True) == [(key, b"x")]
        assert owner.records.delete(key) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda records: records.write(Change.put("ok", b""), Change.put("", b"")), "is empty"),
        (lambda records: records.write(Change.put("ok", b""), v1.RecordChange()), "is empty"),
        (lambda records: records.put(b"k" * 401, b""), "400 bytes"),
        (lambda records: records.get(b"k" * 401), "400 bytes"),
        (lambda records: records.scan(b"k" * 402), "400 bytes"),
        (lambda records: records.put("key", b"", ttl=-1), "ttl"),
        (lambda records: records.put("key", "text"), "give bytes"),
        (lambda records: records.put("key", None), "give bytes"),
        (lambda records: records.put("\ud800", b""), "surrogate"),
        (lambda records: records.delete(""), "is empty"),
        (lambda records: records.delete_range(None), "give bytes or text"),
        (lambda records: records.delete_range(end=""), "end cannot be empty"),
        (lambda records: records.get_many("key"), "takes a list"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(records, call, cause):
    records.put("key", b"kept")
    with pytest.raises(InvalidInput, match=cause):
        call(records)
    assert contents(records) == [(b"key", b"kept")]
