"""Lineage and usage as an importer gives and corrects them."""

import pytest
from support.archives import archive_of
from support.importing import run_import, threads

from threadd import InvalidInput, v1


def create(db, id, source=None):
    lineage = v1.Lineage(source_id=source, at=2) if source else None
    db.call(v1.CreateRequest(id=id, created_at={"seconds": 1}, lineage=lineage))


def family(db, id):
    pages = db.stream(v1.TreeRequest(thread_id=id))
    return [
        (each.id, each.HasField("thread"), each.lineage.depth, each.lineage.root_id)
        for page in pages
        for each in page.relatives
    ]


WHOLE = [("a", True, 0, ""), ("b", True, 1, "a"), ("c", True, 2, "a")]


@pytest.mark.parametrize("order", ["abc", "cba", "cab", "bca"])
def test_a_family_is_the_same_in_any_order_and_after_an_export(daemon, db, tmp_path, order):
    for id in order:
        create(db, id, {"b": "a", "c": "b"}.get(id))
    assert family(db, "a") == family(db, "c") == WHOLE
    assert threads(db)["c"].updated_at.seconds == 1
    with daemon.connect(namespace=f"{db.namespace}-copy") as other:
        run_import(other, archive_of(db, tmp_path / "all.jsonl"))
        assert family(other, "a") == WHOLE


def test_a_deleted_fork_passes_the_new_root_on(db):
    create(db, "b", "a")
    create(db, "c", "b")
    db.thread("b").delete()
    create(db, "a")
    assert family(db, "a") == [WHOLE[0], ("b", False, 1, "a"), WHOLE[2]]
    assert db.verify() == []


def test_a_thread_is_given_its_source_once(db):
    create(db, "a")
    create(db, "b")
    create(db, "c", "b")
    for source in ("a", "other"):
        db.call(v1.UpdateRequest(thread_id="b", lineage={"source_id": source}))
    assert family(db, "a") == WHOLE


def test_no_thread_becomes_its_own_ancestor(db):
    create(db, "a")
    create(db, "b", "a")
    for source in "ab":
        with pytest.raises(InvalidInput, match="or a fork of it"):
            db.call(v1.UpdateRequest(thread_id="a", lineage={"source_id": source}))
    create(db, "x", "y")
    create(db, "y", "x")
    assert [member[:2] for member in family(db, "x")] == [("y", False), ("x", True), ("y", True)]


def test_usage_is_taken_off_down_to_zero(db):
    db.create("t", usage=v1.Usage(input_tokens=10, output_tokens=1, context_window=7))
    less = v1.Usage(input_tokens=4, output_tokens=5, context_window=7)
    left = db.call(v1.UpdateRequest(thread_id="t", remove_usage=less)).thread.usage
    assert left == v1.Usage(input_tokens=6, context_window=7)
