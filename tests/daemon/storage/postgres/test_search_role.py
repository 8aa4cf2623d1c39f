"""Daemons without an index pass Search and Recall to the searchers."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import pytest
from support import postgres
from support.clients import wait_until
from support.daemons import patched, paused
from support.embeddings import Endpoint, embedded
from support.erased import check_erased, new_secret, traces
from support.network import ON_LOOPBACK, tcp_address

import threadd
from threadd import v1
from threadd.daemon.search.fleet import wire
from threadd.testing import Daemon

SEARCHER, NO_INDEX = ["--search-listen", "127.0.0.1:0"], ["--no-index"]
BUILDING = "building the search index"

# The daemon's index never gets past its first build.
BUILDS_FOREVER = """
import asyncio
from threadd.daemon.search import indexer
indexer.index_all = lambda *_: asyncio.Event().wait()
"""
# Once the file exists, a searcher's build renames it, and every build waits for its removal.
HOLDS_ITS_BUILD = """
import asyncio, contextlib, os
from threadd.daemon.search import indexer
index_all = indexer.index_all
async def held(*arguments):
    with contextlib.suppress(FileNotFoundError):
        os.rename({trigger!r}, {trigger!r} + ".taken")
    while os.path.exists({trigger!r} + ".taken"):
        await asyncio.sleep(0.05)
    await index_all(*arguments)
indexer.index_all = held
"""
# Once the file exists, the first searcher to see it dies after the first page of its answer.
DIES_HALFWAY = """
import asyncio, os
from threadd.daemon.search.fleet import server, wire
send = server._Frames.send
async def send_and_die(self, frame):
    await send(self, frame)
    if frame.startswith(wire.PAGE) and os.path.exists({trigger!r}):
        os.remove({trigger!r})
        await asyncio.sleep(0.5)
        os._exit(1)
server._Frames.send = send_and_die
"""


class Fleet:
    def __init__(self, stack, url, folders):
        self._stack, self.url, self._folders = stack, url, folders

    def add(self, flags, patch=None):
        daemon = Daemon(flags=["--store", self.url, *flags])
        if patch:
            patched(daemon, self._folders.mktemp("patch"), patch)
        self._stack.enter_context(daemon)
        self._stack.callback(check_log, daemon)
        return daemon

    def client(self, daemon, **options):
        return self._stack.enter_context(daemon.connect(**options))


def check_log(daemon):
    daemon.stop()
    assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture
def fleet(postgres_server, tmp_path_factory):
    with ExitStack() as stack:
        yield Fleet(stack, postgres_server.fresh_database(), tmp_path_factory)


@pytest.fixture(scope="module")
def pair(postgres_server, tmp_path_factory):
    """A searcher, a daemon without an index, and their database."""
    with ExitStack() as stack:
        fleet = Fleet(stack, postgres_server.fresh_database(), tmp_path_factory)
        yield fleet.add(SEARCHER + ON_LOOPBACK), fleet.add(NO_INDEX + ON_LOOPBACK), fleet.url


@pytest.fixture
def both(pair, namespace):
    with (
        pair[0].connect(namespace=f"{namespace} æ") as direct,
        pair[1].connect(namespace=f"{namespace} æ") as passed,
    ):
        yield direct, passed


def say(db, id, text, **fields):
    db.thread(id, create=True, **fields).append({"role": "user", "content": text})


def found(db, query):
    return sorted(hit.thread.id for hit in db.search(query))


def address_of(searcher):
    return re.findall(r"searches at (\S+)", searcher.log)[-1]


def test_answers_are_the_searchers_own(both):
    direct, passed = both
    for number in range(12):
        say(passed, f"t{number}", "ferry " * (number + 1) + "to Bergen", user=f"u{number % 2}")
    for options in ({}, {"limit": 3, "offset": 4}, {"user": "u1"}, {"thread_id": "t3"}):
        hits = [hit.proto for hit in passed.search("ferry", **options)]
        assert hits
        assert hits == [hit.proto for hit in direct.search("ferry", **options)]
    passages = [one.proto for one in passed.recall("which ferry?", max_tokens=200)]
    assert passages
    assert passages == [one.proto for one in direct.recall("which ferry?", max_tokens=200)]
    assert found(passed, "zeppelin") == list(passed.recall("zeppelin")) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.search("ferry", role="nobody"),
        lambda db: db.search("ferry", thread_id="absent"),
        lambda db: db.recall("ferry", thread_id="absent"),
    ],
)
def test_errors_are_the_searchers_own(both, call):
    def error_from(db):
        with pytest.raises(threadd.Error) as caught:
            list(call(db))
        return type(caught.value), caught.value.reason, str(caught.value), caught.value.metadata

    assert error_from(both[1]) == error_from(both[0])


@pytest.mark.parametrize("limit", [{"user": "mia"}, {"thread_id": "mine"}])
def test_a_tokens_confinement_travels_with_its_call(pair, both, limit):
    direct, _ = both
    say(direct, "mine", "ferry to Bergen", user="mia")
    say(direct, "theirs", "ferry ferry to Kiel", user="ola")
    secret = new_secret()
    token = v1.Token(name=secret, access="ACCESS_READ", namespaces=[direct.namespace], **limit)
    direct.call(v1.CreateTokenRequest(restricted_token=token, secret=secret))

    def answers(daemon):
        with threadd.connect(tcp_address(daemon), token=secret, namespace=direct.namespace) as db:
            with pytest.raises((threadd.NotFound, threadd.PermissionDenied)):
                list(db.search("ferry", thread_id="theirs"))
            return [one.proto for one in (*db.search("ferry"), *db.recall("which ferry?"))]

    passed = answers(pair[1])
    assert [one.thread.id for one in passed] == ["mine", "mine"]
    # A searcher that did not know of the confinement would score by other users' words too.
    assert passed == answers(pair[0])
    assert passed[0].score != next(iter(direct.search("ferry", thread_id="mine"))).score


def test_fresh(both):
    for number in range(20):
        say(both[1], f"t{number}", f"word{number}x")
        assert found(both[1], f"word{number}x") == [f"t{number}"], "FRESH"


def test_a_daemon_without_an_index_writes_none(pair, both):
    say(both[1], "t", "ferry")
    assert found(both[1], "ferry") == ["t"]
    assert not (pair[1].home / "index").exists()
    assert not both[1].stats().warnings


def test_the_searchers_port_wants_tls_and_a_daemon_of_the_fleet(pair):
    searcher, _, url = pair
    [(certificate,)] = postgres.sql(
        url, "select certificate from threadd.roster where address > ''"
    )
    method, request = f"/{wire.SERVICE}/Search", v1.SearchRequest(query="a").SerializeToString()
    options = [("grpc.ssl_target_name_override", wire.SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address_of(searcher), options[1:]) as channel:
        assert channel.unary_stream(method)(request).code().name == "UNAVAILABLE"
    # What the roster holds is not enough to get in.
    trust = grpc.ssl_channel_credentials(certificate)
    with grpc.secure_channel(address_of(searcher), trust, options) as channel:
        for (digest,) in postgres.sql(url, "select digest from threadd.roster"):
            headers = [(wire.SECRET, digest), (wire.NAMESPACE, b"default"), (wire.PATIENT, "1")]
            frames = channel.unary_stream(method)(request, metadata=headers)
            [frame] = [frame for frame in frames if frame != wire.PULSE]
            assert frame[:1] == wire.ERROR
            assert "roster" in v1.Error.FromString(frame[1:]).message


def test_a_query_is_stored_nowhere(pair, both, postgres_server):
    secret = new_secret()
    assert found(both[1], secret) == list(both[1].recall(secret)) == []
    postgres_server.sql("checkpoint")
    check_erased([secret], pair[0].home, pair[1].home)
    assert secret not in postgres_server.log


def test_a_searcher_that_freezes_or_dies_is_passed_over(fleet):
    searchers = [fleet.add(SEARCHER) for _ in range(2)]
    db = fleet.client(fleet.add(NO_INDEX))
    words = [f"word{number}x" for number in range(16)]  # Each searcher is first for some.
    say(db, "t", " ".join(words))
    assert all(found(db, word) == ["t"] for word in words)
    with paused(searchers[0]):
        assert all(found(db, word) == ["t"] for word in words)
    searchers[1].kill()
    assert all(found(db, word) == ["t"] for word in words)


def test_without_a_searcher_the_error_says_what_to_start(fleet):
    fleet.add([])  # It keeps an index, but for its own clients only.
    db = fleet.client(fleet.add(NO_INDEX), retry_for=0)
    say(db, "t", "ferry")
    with pytest.raises(threadd.Unavailable, match=r"no searcher is running.*--search-listen"):
        found(db, "ferry")
    assert "no searcher is running" in db.stats().warnings[0]

    searcher = fleet.add(SEARCHER)
    assert not db.stats().warnings
    assert found(fleet.client(searcher), "ferry") == found(db, "ferry") == ["t"]
    searcher.kill()
    with pytest.raises(threadd.Unavailable, match=f"{address_of(searcher)} cannot be reached"):
        found(db, "ferry")


def test_a_searcher_that_catches_up_stops_no_search(fleet):
    fleet.add(SEARCHER)
    new, plain = fleet.add(SEARCHER, BUILDS_FOREVER), fleet.add(NO_INDEX)
    words = [f"word{number}x" for number in range(16)]
    say(fleet.client(plain), "t", " ".join(words))
    for db in map(fleet.client, (plain, new)):
        assert all(found(db, word) == ["t"] for word in words)
        assert [one.thread.id for one in db.recall(words[0])] == ["t"]


def test_a_search_waits_until_its_deadline_for_a_searcher_to_catch_up(fleet):
    fleet.add(SEARCHER, BUILDS_FOREVER)
    plain = fleet.add(NO_INDEX)
    with grpc.insecure_channel(plain.address) as channel:
        search = channel.unary_stream("/threadd.v1.StoreService/Search")
        request = v1.SearchRequest(query="ferry").SerializeToString()
        assert search(request, timeout=wire.SILENCE_SECONDS + 1).code().name == "DEADLINE_EXCEEDED"
        say(fleet.client(plain), "t", "ferry")
        waiting = search(request, timeout=60)
        fleet.add(SEARCHER)
        assert v1.SearchResponse.FromString(next(waiting)).hits[0].thread.id == "t"


def test_another_searcher_finishes_the_answer_of_one_that_dies(fleet, tmp_path):
    trigger = tmp_path / "die"
    searchers = [fleet.add(SEARCHER, DIES_HALFWAY.format(trigger=str(trigger))) for _ in range(2)]
    plain = fleet.add(NO_INDEX)
    db = fleet.client(plain)
    with ThreadPoolExecutor(16) as writers:
        list(writers.map(lambda number: say(db, f"t{number}", "ferry"), range(300)))
    trigger.touch()
    with grpc.insecure_channel(plain.address) as channel:  # This client never retries.
        request = v1.SearchRequest(query="ferry").SerializeToString()
        pages = channel.unary_stream("/threadd.v1.StoreService/Search")(request)
        hits = [hit for page in pages for hit in v1.SearchResponse.FromString(page).hits]
    assert [hit.rank for hit in hits] == list(range(1, 301))
    assert len({hit.thread.id for hit in hits}) == 300
    assert sorted(searcher.running for searcher in searchers) == [False, True]


def test_redact_and_compact_reach_every_searcher(fleet):
    def indexed(searcher):
        with suppress(FileNotFoundError):  # The index may be replacing its files.
            return {secret for secret, *_ in traces([deleted, redacted], searcher.home / "index")}

    searchers = [fleet.add(SEARCHER) for _ in range(2)]
    db = fleet.client(fleet.add(NO_INDEX))
    deleted, redacted = new_secret(), new_secret()
    say(db, "gone", deleted)
    say(db, "kept", f"ferry {redacted}")
    for searcher in searchers:
        assert found(fleet.client(searcher), redacted) == ["kept"]
    # A searcher that is still catching up passes the search on, and has no index to show yet.
    wait_until(lambda: all(indexed(searcher) == {deleted, redacted} for searcher in searchers))
    db.thread("gone").delete()
    db.redact(redacted)
    assert all(found(fleet.client(searcher), redacted) == [] for searcher in searchers)
    db.compact()
    check_erased([deleted, redacted], *(searcher.home for searcher in searchers))
    assert found(db, "ferry") == ["kept"]


@pytest.mark.parametrize("compacts", ["a searcher", "another daemon"])
def test_searchers_rebuild_in_turn_and_once(fleet, tmp_path, compacts):
    trigger, taken = tmp_path / "hold", tmp_path / "hold.taken"
    patch = HOLDS_ITS_BUILD.format(trigger=str(trigger))
    searchers = [fleet.add(SEARCHER, patch) for _ in range(2)]
    db = fleet.client(fleet.add(NO_INDEX))
    say(db, "before", "ferry")
    wait_until(lambda: all(BUILDING in searcher.log for searcher in searchers))
    db.compact()  # No first build is under way after this.
    builds = [searcher.log.count(BUILDING) for searcher in searchers]
    trigger.touch()
    with ThreadPoolExecutor() as pool:
        done = pool.submit((fleet.client(searchers[0]) if compacts == "a searcher" else db).compact)
        try:
            wait_until(taken.exists)
            say(db, "during", "tram")
            for each in (db, *map(fleet.client, searchers)):
                assert found(each, "tram") == ["during"]
        finally:
            taken.unlink(missing_ok=True)
        done.result()
    assert [searcher.log.count(BUILDING) - 1 for searcher in searchers] == builds


@pytest.mark.slow
def test_a_database_that_fails_under_an_abandoned_search_is_no_bug(tmp_path_factory, tmp_path):
    trigger, taken = tmp_path / "trigger", tmp_path / "trigger.taken"
    trigger.touch()
    with postgres.Server() as server, ExitStack() as stack:
        fleet = Fleet(stack, server.fresh_database(), tmp_path_factory)
        daemon = fleet.add([], HOLDS_ITS_BUILD.format(trigger=str(trigger)))
        db = fleet.client(daemon)
        say(db, "kept", "ferry")
        wait_until(taken.exists)
        with pytest.raises(threadd.Unavailable):
            found(fleet.client(daemon, timeout=1, retry_for=0), "ferry")
        server.crash()
        taken.unlink()
        wait_until(lambda: "no call waited for" in daemon.log or "Traceback" in daemon.log)
        server.start()
        assert found(db, "ferry") == ["kept"]


def test_a_daemon_that_gives_up_its_index_removes_it(fleet):
    daemon, secret = fleet.add([]), new_secret()
    say(fleet.client(daemon), "t", secret)
    assert found(fleet.client(daemon), secret) == ["t"]
    assert traces([secret], daemon.home)
    daemon.flags += NO_INDEX
    daemon.restart()
    check_erased([secret], daemon.home)


def test_recall_by_meaning_goes_to_a_searcher_that_has_its_vectors(fleet):
    with Endpoint() as model, Endpoint() as stuck:
        stuck.answering.clear()
        warm, db = fleet.add(SEARCHER + model.flags), fleet.client(fleet.add(NO_INDEX))
        secret = new_secret()
        say(db, "dog", "my beagle snores")
        say(db, "gone", f"a holiday in {secret}")
        assert embedded(db).stats().semantic.model == "subjects"
        cold = fleet.add(SEARCHER + stuck.flags)
        assert db.stats().semantic.backlog
        for number in range(16):
            assert [one.thread.id for one in db.recall(f"pet {number}", limit=1)] == ["dog"]
        db.thread("gone").delete()
        db.compact()
        check_erased([secret], warm.home, cold.home)
