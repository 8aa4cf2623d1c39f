"""Importing threadd's own archive into a store that has some of it, and from a damaged file."""

import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.archives import archive_of, portrait, tangle
from support.clients import said, thread_of
from support.importing import ODD, counts, jsonl, places, run_import, texts, threads
from support.turns import turn

import threadd
from threadd import v1
from threadd.apps.importer import job
from threadd.apps.importer.archive import loader


@pytest.fixture
def other(daemon):
    with daemon.connect(namespace=uuid.uuid4().hex) as client:
        yield client


@pytest.fixture
def carry(db, other, tmp_path):
    """Exports from `db` and imports into `other`."""
    return lambda *ids, **options: run_import(
        other, archive_of(db, tmp_path / "archive", ids or None), **options
    )


@pytest.mark.slow
def test_turns_stay_shared_when_their_source_is_gone_or_cut(own_daemon, tmp_path):
    with own_daemon.connect() as db, own_daemon.connect(namespace="other") as other:
        for name in ("deleted", "cut"):
            source = thread_of(db, "one", "two", f"three of {name}", id=name)
            source.fork(id=f"{name} 1").append(said("four"))
            source.fork(id=f"{name} 2")
        db.thread("deleted").delete()
        db.thread("cut").truncate(keep=1)
        archive = archive_of(db, tmp_path / "archive")
        assert archive.read_text().count('"text":"three of') == 2
        assert counts(run_import(other, archive)) == (5, 0, 0, 8)
        assert portrait(other) == portrait(db)
        *_, last = db.stream(v1.VerifyRequest())
        assert (last.verified.turns, last.verified.problems) == (16, 0)


def test_named_threads_bring_only_the_state_that_they_see(db, other, carry):
    source = thread_of(db, "one", id="source", user="ann")
    source.fork(id="fork").state.update({"own": 1, "user:language": "nb", "app:tone": "dry"})
    db.user("ann").records.put("diary", b"private")
    db.user("bob").state["language"] = "sv"
    assert counts(carry("fork")) == (1, 0, 0, 1)
    assert other.thread("fork").state.read() == db.thread("fork").state.read()
    assert (list(other.user("ann").records.scan()), other.user("bob").state.read()) == ([], {})
    assert [(each.id, each.thread) for each in other.thread("fork").lineage()] == [("source", None)]


def test_a_deleted_fork_comes_back_into_its_family(db, tmp_path):
    fork = thread_of(db, "one", id="source").fork(id="fork")
    archive, uid = archive_of(db, tmp_path / "archive"), fork.info().uid
    fork.delete()
    assert counts(run_import(db, archive)) == (1, 0, 1, 0)
    assert (fork.lineage()[0].thread.id, fork.diff("source").shared) == ("source", 1)
    assert fork.info().uid != uid


def test_a_later_archive_updates_what_was_not_touched_here(db, other, carry):
    chat = thread_of(db, "one", id="a", state={"old": 1})
    chat.records.put("k", b"1")
    carry()
    chat.append(said("two"))
    chat.state.delete("old")
    chat.records.put("k", b"2")
    chat.update(title="Later")
    assert counts(carry(dry_run=True)) == counts(carry()) == (0, 1, 0, 1)
    assert portrait(other) == portrait(db)


def test_a_thread_continued_here_is_left_alone(db, other, carry):
    thread_of(db, "one", id="a")
    carry()
    other.thread("a").append(said("here"))
    assert (counts(carry()), texts(other, "a")) == ((0, 0, 1, 0), ["one", "here"])


def test_a_thread_continued_on_both_sides_gets_a_fork_that_can_grow(db, other, carry):
    def spending(text):
        return turn("user", text, usage=v1.Usage(input_tokens=1))

    chat = db.create("a")
    chat.append(spending("one"))
    carry()
    other.thread("a").append(spending("here"))
    chat.append(spending("there"))
    assert counts(carry()) == (1, 0, 0, 1)
    chat.append(spending("more"))
    assert (counts(carry()), counts(carry())) == ((0, 1, 0, 1), (0, 0, 1, 0))
    [fork] = [thread for thread in threads(other).values() if thread.lineage.source_id == "a"]
    assert (texts(other, "a"), texts(other, fork.id)) == (["one", "here"], ["one", "there", "more"])
    assert sum(thread.usage.input_tokens for thread in threads(other).values()) == 4


def test_a_stranger_with_the_same_id_is_left_alone(db, other, carry):
    id = "é" * 512
    thread_of(db, "theirs", id=id).fork(id="fork")
    thread_of(other, "ours", id=id)
    assert (counts(carry()), counts(carry())) == ((2, 0, 0, 1), (0, 0, 2, 0))
    copy = threads(other)["fork"].lineage.source_id
    assert (texts(other, id), texts(other, copy)) == (["ours"], ["theirs"])


def test_shared_values_that_differ_here_stay_and_are_reported(db, other, carry):
    for store, value in ((other, "here"), (db, "there")):
        store.app("a").state.update({"both": value, value: 1})
        store.app("a").records.put("both", value.encode())
    [notice] = carry().notices
    assert notice.cause == "app 'a': 2 of its state keys and records keep other values here"
    assert other.app("a").state.read() == {"both": "here", "here": 1, "there": 1}
    assert other.app("a").records.get("both").value == b"here"


@pytest.mark.slow
def test_an_import_that_breaks_off_again_and_again_ends_whole(db, other, tmp_path, monkeypatch):
    tangle(db, "breaks", steps=30)
    archive = archive_of(db, tmp_path / "archive")
    monkeypatch.setattr(job, "BATCH_TURNS", 4)
    load = loader.Loader.load
    for allowed in range(1, 100):
        left = iter(range(allowed))

        def failing(loader, request, left=left):
            if next(left, None) is None:
                raise threadd.Unavailable("gone")
            return load(loader, request)

        monkeypatch.setattr(loader.Loader, "load", failing)
        with suppress(threadd.Unavailable):
            assert run_import(other, archive).notices == []
            break
    assert allowed > 3
    assert portrait(other) == portrait(db)


@pytest.mark.slow
def test_imports_that_race_add_everything_once(db, other, tmp_path):
    tangle(db, "races", steps=30)
    archive = archive_of(db, tmp_path / "archive")
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: run_import(other, archive), range(2)))
    assert [report.notices for report in reports] == [[], []]
    assert portrait(other) == portrait(db)


@pytest.mark.slow
def test_turns_and_files_larger_than_a_page(db, other, carry):
    chat = thread_of(db, "x" * 3_000_000, id="a")
    put = chat.put_artifact(bytes(range(256)) * 10_000)
    assert counts(carry()) == (1, 0, 0, 1)
    assert texts(other, "a") == texts(db, "a")
    assert other.thread("a").get_artifact(put.id) == chat.get_artifact(put.id)
    assert list(other.artifacts()) == []


@pytest.fixture
def lines(db, tmp_path):
    thread_of(db, "one", "two", id="a").put_artifact(b"bytes")
    thread_of(db, "three", id="b")
    return archive_of(db, tmp_path / "archive").read_text().splitlines(keepends=True)


@pytest.mark.slow
def test_no_lost_or_spoiled_line_goes_unreported(daemon, lines, tmp_path):
    path = tmp_path / "damaged.jsonl"
    for index in range(1, len(lines)):
        for rest in (
            lines[index + 1 :],
            ['{"turn": 7}\n', *lines[index + 1 :]],
            [lines[index][:9]],
        ):
            path.write_text("".join(lines[:index] + rest))
            with daemon.connect(namespace=uuid.uuid4().hex) as other:
                assert run_import(other, path).skipped, (index, rest)
                for id, thread in threads(other).items():
                    assert thread.turn_count == {"a": 2, "b": 1}[id]


@pytest.mark.slow
def test_a_wrong_value_anywhere_is_imported_or_reported(daemon, db, tmp_path):
    tangle(db, "wrong", steps=12)
    text, rng = archive_of(db, tmp_path / "archive").read_text(), random.Random(0)
    reported = 0
    for _ in range(20):
        records = [json.loads(line) for line in text.splitlines()]
        holder, key = rng.choice(list(places(records[1:])))
        holder[key] = rng.choice([*ODD, "9999-12-31T23:59:59Z", 2**64 - 1])
        (tmp_path / "wrong").write_text(jsonl(records))
        with daemon.connect(namespace=uuid.uuid4().hex) as other:
            causes = [notice.cause for notice in run_import(other, tmp_path / "wrong").notices]
        assert not any("the daemon failed" in cause for cause in causes)
        reported += bool(causes)
    assert reported


def test_a_changed_file_or_a_later_version_is_refused(other, lines, tmp_path):
    path = tmp_path / "changed.jsonl"
    path.write_text("".join(lines).replace("Ynl0ZXM=", "Qnl0ZXM="))
    [notice] = run_import(other, path).notices
    assert ("fails its checksum" in notice.cause, list(other.artifacts())) == (True, [])
    path.write_text(jsonl([{"threadd_archive": 2}]) + "".join(lines[1:]))
    assert "newer threadd" in run_import(other, path).notices[0].cause


def test_an_archive_may_be_saved_again_or_joined_to_another(other, lines, tmp_path):
    path = tmp_path / "saved.json"
    path.write_text(json.dumps([json.loads(line) for line in lines * 2], indent=2), "utf-16")
    assert counts(run_import(other, path)) == (2, 0, 2, 3)


def test_an_enqueued_turn_arrives_once_wherever_it_was_accepted(db, other, carry):
    chat = thread_of(db, "one", id="chat")
    chat.enqueue(said("two"), said("two"))
    carry()
    chat.accept()
    chat.enqueue(said("three"))
    carry()
    copy = other.thread("chat")
    assert [turn.text for turn in copy.inbox()] == ["three"]

    copy.accept()
    chat.enqueue(said("four"))
    for _ in range(2):
        carry()
        assert [t.text for t in (*copy.turns(), *copy.inbox())] == [
            *("one", "two", "two", "three", "four")
        ]


def test_an_annotation_is_updated_unless_it_was_changed_here(db, other, carry):
    chat = thread_of(db, "one", id="chat")
    for rating in (1, 2):
        chat.annotate(1, "rating", rating)
        assert carry().notices == []
        assert next(other.thread("chat").turns()).annotations == {"rating": rating}
    other.thread("chat").annotate(1, "rating", 3)
    chat.annotate(1, "note", "new")
    [notice] = carry().notices
    assert "1 of its annotations and records keep other values" in notice.cause
    assert next(other.thread("chat").turns()).annotations == {"rating": 3, "note": "new"}
