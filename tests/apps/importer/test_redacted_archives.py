"""An archive from before a redaction neither undoes it nor forks the thread."""

import uuid

import pytest
from support.archives import archive_of
from support.clients import said
from support.images import picture
from support.importing import counts, run_import, texts, threads
from support.turns import file, turn

from threadd import v1

KEY, PIN = "hunter2", "pin-9911"


def everything(db):
    return [entry for page in db.stream(v1.DumpRequest(all=True)) for entry in page.entries]


@pytest.fixture
def chat(db):
    """KEY is in every place, and PIN in every place but the turns."""
    both = f"{KEY} and {PIN}"
    chat = db.create("chat", user="ann", title=both, tags=[PIN], metadata={"a": both})
    chat.state.update({"a": both})
    chat.append(said(f"It is {KEY}"), said("Thanks"), said(f"{KEY}, I said"))
    chat.annotate(1, "note", both)
    chat.records.put("a", both.encode())
    chat.enqueue(said("First"), said(f"Again {KEY}"))
    chat.fork(id="fork").append(said(f"Still {KEY}"))
    db.user("ann").state["a"] = KEY
    return chat


@pytest.mark.parametrize("accepted", [False, True])
def test_it_changes_nothing(db, chat, tmp_path, accepted):
    archive = archive_of(db, tmp_path / "archive")
    if accepted:
        chat.accept()
    db.redact(KEY, PIN)
    before = everything(db)
    assert counts(run_import(db, archive)) == (0, 0, 2, 0)
    assert everything(db) == before


def test_what_was_deleted_comes_back_without_the_text(db, chat, tmp_path):
    archive = archive_of(db, tmp_path / "archive")
    db.redact(KEY)
    db.thread("fork").delete()
    chat.records.delete("a")
    db.user("ann").state.delete("a")
    assert counts(run_import(db, archive))[:3] == (1, 1, 0)
    assert (texts(db, "fork")[-1], db.user("ann").state["a"]) == ("Still [REDACTED]", "[REDACTED]")
    assert KEY not in str(everything(db))
    assert counts(run_import(db, archive)) == (0, 0, 2, 0)


def test_a_forks_own_turn_that_was_left_is_no_difference(db, chat, tmp_path):
    archive = archive_of(db, tmp_path / "archive")
    chat.redact(KEY)
    assert counts(run_import(db, archive)) == (0, 0, 2, 0)


def test_a_whole_turns_artifact_stays_released(db, tmp_path):
    chat = db.create("chat")
    chat.append(turn("user", "My passport", file(artifact_id=chat.put_artifact(picture()).id)))
    archive = archive_of(db, tmp_path / "archive")
    chat.redact(turn=1)
    assert counts(run_import(db, archive)) == (0, 0, 1, 0)
    assert list(chat.artifacts()) == []


def test_a_later_archive_of_the_original_continues_the_thread(daemon, db, chat, tmp_path):
    with daemon.connect(namespace=uuid.uuid4().hex) as copy:
        run_import(copy, archive_of(db, tmp_path / "archive"))
        copy.redact(KEY, PIN)
        chat.append(said(f"Once more: {KEY}"))
        assert counts(run_import(copy, archive_of(db, tmp_path / "archive"))) == (0, 1, 1, 1)
        assert threads(copy).keys() == {"chat", "fork"}
        assert texts(copy, "chat")[-1] == "Once more: [REDACTED]"
        assert not any(text in str(everything(copy)) for text in (KEY, PIN))
