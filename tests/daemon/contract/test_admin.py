"""Verify, Backup and Compact, on every kind of store."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of, wait_until
from support.guarantees import check_all
from support.stock import contents, stock
from support.workload import Workload

from threadd import v1
from threadd.testing import Daemon


@pytest.fixture
def daemon(shared_daemon_on, store_kind):
    """Its own, since these calls take in the whole store, and compacting expires cursors."""
    return shared_daemon_on(store_kind, "admin")


@pytest.mark.slow
def test_verify_and_backup_beside_writes_and_freeing_then_restore(daemon, db, tmp_path):
    stock(db)
    before, doomed = contents(db), thread_of(db, *map(str, range(1200)))
    with Workload(daemon.connect, writers=2) as workload:
        workload.progress()
        doomed.delete()
        assert db.verify() == []
        saved = db.backup(tmp_path / "backup")
        workload.progress()
    check_all(workload.history)
    assert saved.bytes == (tmp_path / "backup").stat().st_size
    db.thread("chat").append(said("after the backup"))

    Cli(tmp_path / "home")("restore", tmp_path / "backup")
    with Daemon(tmp_path / "home") as restored, restored.connect(namespace=db.namespace) as copy:
        problems = copy.verify()
        assert problems == [], "the backup is of one moment"
        assert problems.verified.threads == saved.threads
        assert contents(copy) == before
        assert copy.thread("leaf").append(said("it goes on")).seqs == [9]


@pytest.mark.slow
def test_a_backup_keeps_an_artifact_that_is_deleted_meanwhile(db, tmp_path):
    chat = db.create()
    for _ in range(4):
        chat.put_artifact(os.urandom(6 << 20))

    def delete_once_the_moment_has_passed(progress):
        if progress.stage == "writing":
            chat.delete()

    saved = db.backup(tmp_path / "backup", on_progress=delete_once_the_moment_has_passed)
    assert saved.bytes > 24 << 20
    wait_until(lambda: not db.stats().freeing)


async def test_compact_blanks_replies_but_a_retry_still_takes_effect_once(adb):
    create = v1.CreateRequest(request_id="create", fields={"title": "old", "user": "ann"})
    first = (await adb.call(create)).thread
    chat = await adb.thread(first.id)
    await chat.append(said("one"), said("two"))
    appended = await chat.append(said("three"), request_id="append")
    await chat.truncate(pop=1, return_removed=True, request_id="pop")
    await chat.update(title="new")
    await adb.compact()

    again = (await adb.call(create)).thread
    assert (again.id, again.uid, again.user, again.title) == (first.id, first.uid, "ann", "")
    assert await chat.append(said("three"), request_id="append") == appended
    popped = await chat.truncate(pop=1, return_removed=True, request_id="pop")
    assert [(turn.seq, turn.text) for turn in popped.removed] == [(3, "")]
    assert texts(await (await chat.turns()).all()) == ["one", "two"], "ONCE"


def test_compact_beside_writes_expires_only_cursors_from_before_the_last_deletion(db):
    quiet, busy, written = db.create(), db.create(), []
    with quiet.watch() as live, ThreadPoolExecutor() as pool:
        early = quiet.turns().cursor
        db.create().delete()
        quiet.update(title="After the deletion")
        late = next(live).cursor
        compacting = pool.submit(db.compact)
        while not compacting.done():
            written.append(str(len(written)))
            busy.append(said(written[-1]), said("popped"))
            busy.truncate(pop=1)
        compacting.result()
        quiet.append(said("news"))
        assert texts(next(live).turns) == ["news"], "GAPLESS"
    assert texts(busy.turns()) == written, "DURABLE"
    with refused("CURSOR_EXPIRED"):
        quiet.watch(cursor=early)
    with quiet.watch(cursor=late) as resumed:
        assert texts(next(resumed).turns) == ["news"]
