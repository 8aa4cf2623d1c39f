"""A read that the client answers from its cache gives what a first read would."""

import random

import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of

import threadd
import threadd.aio
from threadd import v1
from threadd.client import cache
from threadd.client.pipes import Pipe
from threadd.common.limits import MIB
from threadd.testing import Daemon


@pytest.fixture
def daemon(shared_daemon_on, store_kind):
    return shared_daemon_on(store_kind)


@pytest.fixture
def other(db):
    """A client that shares no cache with `db`."""
    with threadd.connect(**db.options) as client:
        yield client


@pytest.fixture
def fetched(monkeypatch):
    """The seqs of the turns that come over a pipe."""
    seqs, take = [], Pipe.take

    def record(pipe, request):
        reply = take(pipe, request)
        if isinstance(reply, v1.ReadResponse | v1.ReadNewResponse):
            seqs.extend(turn.seq for turn in getattr(reply, "page", reply).turns)
        return reply

    monkeypatch.setattr(Pipe, "take", record)
    return seqs


def whole(turns):
    return [turn.proto for turn in turns], turns.head, turns.turn_count


async def test_only_new_turns_are_fetched(adb, other, fetched):
    writer = thread_of(other, *map(str, range(600)), id="a")
    chat = await adb.thread("a")
    for length in (600, 601, 602):
        for _ in range(2):
            assert texts(await chat.turns().all()) == [str(n) for n in range(length)]
        writer.append(said(str(length)))
    assert fetched == list(range(1, 603))


@pytest.mark.parametrize("added", [["x"] * 300, ["x" * 700_000] * 3], ids=["many", "large"])
def test_more_than_a_page_of_new_turns_is_read(db, other, added):
    chat = thread_of(db, "one")
    assert texts(chat.turns()) == ["one"]
    other.thread(chat.id).append(*map(said, added))
    assert texts(chat.turns()) == ["one", *added]


@pytest.mark.parametrize("keep", [0, 1])
def test_turns_that_were_replaced_by_as_many_are_not_served(db, other, keep):
    chat = thread_of(db, "one", "two", "end")
    assert texts(chat.turns()) == ["one", "two", "end"]
    writer = other.thread(chat.id)
    writer.truncate(keep=keep)
    writer.append(*map(said, ["one", "new", "end"][keep:]))
    assert texts(chat.turns()) == ["one", "new", "end"]


@pytest.mark.parametrize("how", ["delete", "erase"])
def test_a_thread_that_is_gone_or_made_anew_is_not_served(db, other, how):
    chat = thread_of(db, "old", id="a", user="mia")
    remove = other.thread("a").delete if how == "delete" else lambda: other.erase("mia")
    assert texts(chat.turns()) == ["old"]
    remove()
    thread_of(other, "new", id="a", user="mia")
    assert texts(chat.turns()) == ["new"]
    remove()
    with refused("THREAD_NOT_FOUND"):
        chat.turns()
    assert db._connection.cache.size == 0


@pytest.mark.parametrize("seed", range(3))
def test_generated_changes_read_as_they_do_without_the_cache(db, other, seed):
    rng, ids = random.Random(seed), ["a", "b", "c"]
    for id in ids:
        other.create(id)
    for step in range(80):
        id, source = rng.sample(ids, 2)
        chat = other.thread(id)
        keep = rng.randint(0, chat.info().turn_count)
        match rng.choice(["append", "append", "replace", "truncate", "undo", "fork"]):
            case "append":
                chat.append(said(f"{step}a"), said(f"{step}b"))
            case "replace":
                chat.append(said(str(step)), keep=keep)
            case "truncate":
                chat.truncate(keep=keep)
            case "undo":
                chat.append(said("undone"))
                chat.truncate(pop=1)
            case "fork":
                other.thread(source).delete()
                chat.fork(keep, id=source)
        for id in rng.sample(ids, 2):
            view = rng.choice(["both", "both", "native"])
            uncached = other.thread(id).turns(start=1, view=view)
            assert whole(db.thread(id).turns(view=view)) == whole(uncached), step


def test_a_cached_read_has_the_cursor_of_its_own_moment(db, other):
    chat = thread_of(db, "one")
    chat.turns().all()
    writer = other.thread(chat.id)
    writer.append(said("two"))
    cursor = chat.turns().cursor
    writer.append(said("three"))
    with chat.watch(cursor=cursor, timeout=60) as events:
        assert texts(next(events).turns) == ["three"], "GAPLESS"


def test_changing_a_turn_that_was_read_changes_no_later_read(db):
    chat = thread_of(db, "one")
    for length in (1, 2, 3):
        for _ in range(2):
            turns = chat.turns().all()
            assert texts(turns) == ["one"] * length
            for turn in turns:
                turn.proto.parts[0].text = "changed"
        chat.append(said("one"))


def test_a_validator_of_another_namespace_gives_no_turns(daemon, db):
    thread_of(db, "ours", id="a")
    [page] = db.stream(v1.ReadRequest(thread_id="a"))
    request = v1.ReadNewRequest(thread_id="a", validator=page.validator)
    assert db.call(request).HasField("page")
    with daemon.connect(namespace=f"{db.namespace}2") as theirs:
        thread_of(theirs, "theirs", "more", id="a")
        assert not theirs.call(request).HasField("page")
    with refused("INVALID_INPUT", "validator"):
        db.call(v1.ReadNewRequest(thread_id="a", validator=page.validator + "0"))


@pytest.mark.slow
def test_another_store_at_the_same_address_is_read_anew():
    with Daemon() as daemon, daemon.connect() as db:
        chat = thread_of(db, "old", id="a")
        assert texts(chat.turns()) == ["old"]
        daemon.restart()
        thread_of(db, "new", "more", id="a")
        assert texts(chat.turns()) == ["new", "more"]


@pytest.mark.slow
@pytest.mark.parametrize("is_read_across", [False, True])
def test_turns_that_a_restore_undid_are_not_served(own_daemon, tmp_path, is_read_across):
    def long(letter):
        return [said(letter), *[said(letter * 600_000)] * 4]  # The first page has the short one.

    with own_daemon.connect() as db:
        chat = thread_of(db, "kept")
        db.backup(tmp_path / "backup")
        chat.append(*long("a"))
        reading = chat.turns()
        if not is_read_across:
            reading.all()
        own_daemon.kill()
        Cli(tmp_path / "restored")("restore", tmp_path / "backup")
        own_daemon.flags = ["--store", f"lmdb:{tmp_path / 'restored/store'}"]
        own_daemon.start()
        chat.append(*long("b"))
        reading.all()
        assert [turn.text[0] for turn in chat.turns()] == list("kbbbbb")


@pytest.mark.slow
def test_the_cache_keeps_within_its_bound_by_dropping_the_oldest(fetched):
    def is_cached(chat):
        fetched.clear()
        chat.turns().all()
        assert 0 < db._connection.cache.size <= cache.CACHE_BYTES
        return not fetched

    # A turn is read as both parts and bytes, so this one takes 2 MiB.
    text = "x" * MIB
    with Daemon() as daemon, daemon.connect() as db:
        first = thread_of(db, *[text] * 6)
        second, third = first.fork(), first.fork()
        assert [is_cached(chat) for chat in (first, second, first)] == [False, False, True]
        assert [is_cached(chat) for chat in (third, first, second)] == [False, True, False]
        huge = thread_of(db, *[text] * 17)
        assert [is_cached(chat) for chat in (huge, huge, second)] == [False, False, True]
    assert db._connection.cache.size == 0
