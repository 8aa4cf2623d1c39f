"""Data that a release stored opens, whole, in this one. A format without specimens fails."""

import json
import shutil
import subprocess
import tarfile

import pytest
from release import specimens
from support import postgres
from support.cli import Cli
from support.clients import refused, said, texts

from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon

# What a thread gets anew when it is loaded from an archive or a file.
RENEWED = {"uid", "source_uid", "root_uid", "head", "version", "is_running"}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request):
    return specimens.folder(request.param)


def expected_of(old, kind):
    return json.loads((old / f"{kind}.json").read_text())


def assert_holds(actual, expected, ignored=(), at="the store"):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for key in expected.keys() - set(ignored):
            assert_holds(actual[key], expected[key], ignored, f"{at}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), at
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_holds(*pair, ignored, f"{at}/{index}")
    else:
        assert actual == expected, at


def unpacked(archive, directory):
    with tarfile.open(archive) as members:
        members.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize("kind", ["lmdb", "json", "postgres"])
def test_a_store(old, kind, tmp_path, request):
    if kind == "postgres":
        store = request.getfixturevalue("postgres_server").fresh_database()
        restore = [postgres.programs() / "pg_restore", f"--dbname={store}", old / "postgres.dump"]
        subprocess.run(restore, check=True)
    else:
        store = f"{kind}:{unpacked(old / f'{kind}.tar.xz', tmp_path / 'store')}"
    with Daemon(tmp_path / "home", ["--store", store, *specimens.KEEP_THE_LOG]) as daemon:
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
def test_the_write_ahead_log_of_a_killed_daemon(version, tmp_path):
    old = specimens.folder(version)
    unpacked(old / "killed.tar.xz", tmp_path / "store")
    with Daemon(tmp_path, specimens.KEEP_THE_LOG) as daemon:
        for namespace, expected in expected_of(old, "killed").items():
            with daemon.connect(namespace=namespace) as db:
                assert_holds(specimens.contents(db), expected["contents"])
                assert specimens.logged(db, expected["cursor"]) == expected["log"]
                assert db.verify() == []


def test_a_backup(old, tmp_path):
    Cli(tmp_path).piped("restore", old / "backup")
    with Daemon(tmp_path) as daemon:
        for namespace, expected in expected_of(old, "lmdb").items():
            with daemon.connect(namespace=namespace) as db:
                assert_holds(specimens.contents(db), expected["contents"])


def test_an_archive(old, daemon, db):
    Cli(daemon.home, db.namespace)("import", old / "archive.jsonl")
    assert_holds(specimens.contents(db), expected_of(old, "lmdb")["default"]["contents"], RENEWED)


def test_the_files_of_a_json_store_alone(old, tmp_path):
    files = unpacked(old / "json.tar.xz", tmp_path / "files")
    shutil.rmtree(files / ".threadd")
    with Daemon(flags=["--store", f"json:{files}"]) as daemon:
        for namespace, expected in expected_of(old, "json").items():
            with daemon.connect(namespace=namespace) as db:
                threads = specimens.contents(db)["threads"]
                assert_holds(threads, expected["contents"]["threads"], RENEWED)
