"""What deleting an imported thread leaves behind, and that sync's importer honours it."""

from support.importing import SAMPLE, SESSION, run_import, threads, turns

from threadd.apps.sync.deletions import Deletions
from threadd.common import sync


def marked(owner):
    return {record.key for record in owner.records.scan(sync.TOMBSTONES)}


def test_only_what_was_imported_leaves_a_digest(db):
    own = db.create("own")
    own.append({"role": "user", "content": "Hi"})
    own.truncate(keep=0)
    assert not marked(own)
    own.delete()
    run_import(db, SAMPLE["claude-code"])
    imported, last = db.thread(SESSION), turns(db, SESSION)[-1]
    imported.truncate(keep=last.seq - 1)
    assert marked(imported) == {sync.TOMBSTONES + sync.digest(last.id)}
    imported.delete()
    assert marked(db) == {sync.TOMBSTONES + sync.digest(SESSION)}


def test_a_thread_that_is_deleted_after_sync_admitted_it_is_not_made_again(db):
    run_import(db, SAMPLE["claude-code"])
    deletions = Deletions(db)

    def admit_then_delete(conversation):
        is_admitted = deletions.admit(conversation)
        db.thread(SESSION).delete()
        return is_admitted

    report = run_import(db, SAMPLE["claude-code"], admit=admit_then_delete, destination=deletions)
    assert "was deleted here" in report.notices[0].cause
    assert threads(db) == {}
