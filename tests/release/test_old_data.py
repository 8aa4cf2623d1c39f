"""Data that a release stored opens, whole, in this one. A format without specimens fails."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest
from release import specimens
from release.portable import assert_holds
from release.specimens import unpacked
from support import postgres
from support.cli import Cli
from support.clients import refused, said, texts, wait_until
from support.network import ON_LOOPBACK, tcp_address

import threadd
from threadd import Turn, v1
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon

# What a thread gets anew when it is loaded from an archive or a file.
RENEWED = {"uid", "source_uid", "root_uid", "head", "version", "is_running"}
FLAGS = [*specimens.KEEP_THE_LOG, *ON_LOOPBACK]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request):
    return specimens.folder(request.param)


def expected_of(old, kind):
    return json.loads((old / f"{kind}.json").read_text())


def check_tokens(daemon, expected, restored=False):
    """Each token reaches the threads that it did. A restore keeps no minted one."""
    reached = {}
    for name, secret in expected["secrets"].items():
        with (
            suppress(threadd.Unauthenticated),
            threadd.connect(tcp_address(daemon), token=secret) as remote,
        ):
            reached[name] = [id for id in ("chat", "help", "help again") if reaches(remote, id)]
    assert reached == {
        "plain": ["chat", "help", "help again"],
        "confined": ["help", "help again"],
        **({} if restored else {"minted": ["help"]}),
    }
    with daemon.connect() as db:
        assert_holds(specimens.tokens(db), expected["tokens"])


def reaches(db, thread_id):
    try:
        return db.thread(thread_id).id == thread_id
    except (threadd.NotFound, threadd.PermissionDenied):
        return False


def check_format_2(daemon, expected, scratch, restored=False):
    """What format 2 added, besides being shown, still has its effect."""
    check_tokens(daemon, expected, restored)
    with daemon.connect() as db:
        help = db.thread("help")
        form = help.inbox()[0].proto.parts[-1]
        again = Turn.new(role="user", text="Hello?", parts=[form], id="queued")
        assert help.enqueue(again).added == 0, "ONCE"
        help.accept()
        assert texts(help.turns())[0] == "My code is [REDACTED]"
        assert texts(help.turns())[3:] == ["Hello?", "Anyone?"]

        specimens.sync(db, scratch, "kept", "cut", "later", "new")
        assert texts(db.thread("followed").turns()) == ["kept", "later", "new"]
        assert not reaches(db, "dropped")
        assert db.verify() == []


@pytest.mark.parametrize("kind", ["lmdb", pytest.param("json", marks=pytest.mark.slow), "postgres"])
def test_a_store(old, kind, tmp_path, request):
    if kind == "postgres":
        store = request.getfixturevalue("postgres_server").fresh_database()
        restore = [postgres.programs() / "pg_restore", f"--dbname={store}", old / "postgres.dump"]
        subprocess.run(restore, check=True)
    else:
        store = f"{kind}:{unpacked(old / f'{kind}.tar.xz', tmp_path / 'store')}"
    with Daemon(tmp_path / "home", ["--store", store, *FLAGS]) as daemon:
        for namespace, expected in expected_of(old, kind).items():
            with daemon.connect(namespace=namespace) as db:
                assert_holds(specimens.contents(db), expected["contents"])
                # A dump takes the rows to another server, whose transactions have other numbers.
                if kind != "postgres":
                    assert specimens.logged(db, expected["cursor"]) == expected["log"]
                with refused("LOCKED", "'bot'"):
                    db.thread("leased").delete()
                fork = db.thread("leaf").fork(2)
                fork.append(said("new"))
                assert (texts(fork.turns())[1:], fork.state["step"]) == (["noted", "new"], 0)
                assert (list(db.verify()), db.stats().warnings) == ([], [])
        if old != specimens.folder(1):
            check_format_2(daemon, expected_of(old, kind)["default"], tmp_path)


def test_the_upgrade_indexes_the_summaries(tmp_path):
    old = specimens.folder(1)
    store = f"lmdb:{unpacked(old / 'lmdb.tar.xz', tmp_path / 'store')}"
    namespace = next(iter(expected_of(old, "lmdb")))
    with (
        Daemon(tmp_path / "home", ["--store", store]) as daemon,
        daemon.connect(namespace=namespace) as db,
    ):
        leaf = db.thread("leaf")
        leaf.append(*[said("newer")] * 50)
        assert leaf.context(max_turns=1, stable=True)["messages"][0] == said("In short")


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
@pytest.mark.slow
def test_the_write_ahead_log_of_a_killed_daemon(version, tmp_path):
    old = specimens.folder(version)
    unpacked(old / "killed.tar.xz", tmp_path / "store")
    with Daemon(tmp_path, FLAGS) as daemon:
        for namespace, expected in expected_of(old, "killed").items():
            with daemon.connect(namespace=namespace) as db:
                assert_holds(specimens.contents(db), expected["contents"])
                assert specimens.logged(db, expected["cursor"]) == expected["log"]
                assert db.verify() == []
        expected = expected_of(old, "killed")["default"]
        check_tokens(daemon, expected)
        with daemon.connect(namespace="undone") as db, db.watch(timeout=60) as events:
            db.call(v1.UnlockRequest(thread_id="wanted", lease_token=expected["lease token"]))
            changes = (each.proto.lease_changed for each in events if each.kind == "lease_changed")
            assert next(each.holder for each in changes if each.change == "acquired") == "patient"
            wait_until(lambda: not db.stats().freeing)
            assert db.verify() == []
    queues = (keys.UNREFERENCED_SEGMENT, keys.UNREFERENCED_RECORDS, keys.UNREFERENCED_BLOB)
    assert not [key for key, _ in specimens.pairs_in(tmp_path / "store") if key.startswith(queues)]


@pytest.mark.slow
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_an_unfinished_restore_is_refused_until_it_is_repeated(version, tmp_path):
    old = specimens.folder(version)
    unpacked(old / "restoring.tar.xz", tmp_path / "store")
    with refused("UNAVAILABLE", "its restore did not finish"), Daemon(tmp_path):
        pass
    test_a_backup(old, tmp_path)


def test_a_backup(old, tmp_path):
    Cli(tmp_path).piped("restore", old / "backup")
    with Daemon(tmp_path, FLAGS) as daemon:
        for namespace, expected in expected_of(old, "lmdb").items():
            with daemon.connect(namespace=namespace) as db:
                assert_holds(specimens.contents(db), expected["contents"])
        if old != specimens.folder(1):
            check_format_2(daemon, expected_of(old, "lmdb")["default"], tmp_path, restored=True)


def test_an_archive(old, daemon, db):
    Cli(daemon.home, db.namespace)("import", old / "archive.jsonl")
    assert_holds(specimens.contents(db), expected_of(old, "lmdb")["default"]["contents"], RENEWED)


@pytest.mark.slow
def test_the_files_of_a_json_store_alone(old, tmp_path):
    files = unpacked(old / "json.tar.xz", tmp_path / "files")
    shutil.rmtree(files / ".threadd")
    with Daemon(flags=["--store", f"json:{files}"]) as daemon:
        for namespace, expected in expected_of(old, "json").items():
            with daemon.connect(namespace=namespace) as db:
                threads = specimens.contents(db)["threads"]
                assert_holds(threads, expected["contents"]["threads"], RENEWED)
