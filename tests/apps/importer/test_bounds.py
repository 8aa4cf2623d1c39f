"""Imports that meet a limit: on a record's size, on a request's items, or of the disk."""

import gzip
import json
import os
import resource
import sqlite3
import subprocess
import zipfile
from contextlib import closing, contextmanager

import pytest
import zstandard
from support.archives import archive_of
from support.cli import COMMAND, Cli
from support.clients import thread_of
from support.importing import all_texts, chat, counts, jsonl, run_import, threads

MIB = 2**20


def zipped(method):
    @contextmanager
    def opened(path, mode):
        with (
            zipfile.ZipFile(path, "w", method) as archive,
            archive.open("chats.jsonl", "w", force_zip64=True) as member,
        ):
            yield member

    return opened


def import_within(memory, db, path, *flags):
    """Run the command with so much data memory, and return its summary."""
    capped = ["sh", "-c", f'ulimit -d {memory // 1024} && exec "$@"', "sh", *COMMAND]
    env = os.environ | {"THREADD_ADDR": db.address, "THREADD_NAMESPACE": db.namespace}
    done = subprocess.run([*capped, "import", "--json", *flags, path], env=env, capture_output=True)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def write_around_a_huge_line(file, megabytes):
    file.write(jsonl([chat("before")]).encode() + b'{"messages": "')
    for _ in range(megabytes):
        file.write(b"x" * MIB)
    file.write(b'"}\n' + jsonl([chat("after")]).encode())


@pytest.mark.slow
def test_a_record_of_gigabytes_is_skipped(db, tmp_path):
    with zstandard.open(path := tmp_path / "chats.jsonl.zst", "wb") as file:
        write_around_a_huge_line(file, 1500)
    [notice] = import_within(1024 * MIB, db, path)["notices"]
    assert (notice["line"], "larger than 268,435,456 bytes" in notice["cause"]) == (2, True)
    assert all_texts(db) == [["after"], ["before"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "opened",
    [gzip.open, *map(zipped, (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA))],
    ids=["gzip", "deflate", "bzip2", "lzma"],
)
def test_no_compression_expands_a_record_at_once(db, tmp_path, opened):
    with opened(path := tmp_path / "packed", "wb") as file:
        write_around_a_huge_line(file, 250)
    [notice] = import_within(400 * MIB, db, path, f"--max-record-bytes={MIB}")["notices"]
    assert "larger than 1,048,576 bytes" in notice["cause"]
    assert all_texts(db) == [["after"], ["before"]]


@pytest.mark.slow
def test_a_record_that_exhausts_the_memory_is_skipped(db, tmp_path):
    dense = '{"messages": [' + "[]," * 10 * MIB + "0]}\n"
    (path := tmp_path / "chats.jsonl").write_text(jsonl([chat("a")]) + dense + jsonl([chat("b")]))
    [notice] = import_within(400 * MIB, db, path)["notices"]
    assert "more memory" in notice["cause"]
    assert all_texts(db) == [["a"], ["b"]]


def test_a_row_past_the_limit_is_skipped(db, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "storage.db", isolation_level=None)) as source:
        source.execute("CREATE TABLE conversations (id, provider, raw_messages)")
        for id, text in enumerate(["before", "x" * 5000, "after"]):
            row = (f"c{id}", json.dumps(chat(text)["messages"]))
            source.execute("INSERT INTO conversations VALUES (?, 'anthropic', ?)", row)
    [notice] = run_import(db, path, max_record_bytes=4096).notices
    assert (notice.line, "larger than 4,096 bytes" in notice.cause) == (2, True)
    assert all_texts(db) == [["after"], ["before"]]


@pytest.mark.slow
def test_an_archive_with_more_state_keys_than_one_request_takes(daemon, db, tmp_path):
    state = {f"{number:x}": 1 for number in range(100_001)}
    db.app("shop").state.update(state)
    with daemon.connect(namespace=f"{db.namespace}-copy") as other:
        assert counts(run_import(other, archive_of(db, tmp_path / "archive"))) == (0, 0, 0, 0)
        assert other.app("shop").state.read() == state


@pytest.mark.slow
@pytest.mark.parametrize("source", ["messages", "archive"])
def test_the_summary_counts_what_was_stored_before_the_disk_filled(
    db, own_daemon, tmp_path, source
):
    path = tmp_path / "chats.jsonl"
    if source == "archive":
        thread_of(db, *(os.urandom(20_000).hex() for _ in range(300)))
        archive_of(db, path)
    else:
        path.write_text(jsonl(chat(os.urandom(20_000).hex(), id=f"c{n}") for n in range(300)))
    resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE, (3 * MIB, resource.RLIM_INFINITY))
    cli = Cli(own_daemon.home)
    result = cli("import", "--json", str(path), status=1)
    assert "disk is full, so the import stopped early" in result.err
    assert "nothing was written" not in result.err
    resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    with own_daemon.connect() as filled:
        [summary], stored = result.objects, threads(filled).values()
        assert summary["added"] == len(stored) > 0
        assert summary["turns_added"] == sum(thread.turn_count for thread in stored)
        cli("import", str(path))
        assert filled.stats().turns == 300
