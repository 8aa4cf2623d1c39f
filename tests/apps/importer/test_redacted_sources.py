"""Importing a file again, as it was or grown, does not bring back what was redacted."""

import json
import re

import pytest
from support.coding_logs import A, B, Rollout, Transcript, item
from support.importing import SAMPLE, chat, counts, run_import, sample, texts, threads, turns

from threadd import v1

KEY = "hunter2"


def everything(db):
    return [entry for page in db.stream(v1.DumpRequest(all=True)) for entry in page.entries]


def long_words(db):
    """Words of the messages and of the titles, none of which a format needs."""
    prose = " ".join(
        text for id, thread in threads(db).items() for text in (thread.title, *texts(db, id))
    )
    return sorted(set(re.findall(r"[A-Za-z]{3,} [a-z]{2,}", prose)))[:200]


@pytest.mark.slow
@pytest.mark.parametrize("format", SAMPLE)
@pytest.mark.parametrize("whole_turns", [False, True])
def test_the_same_file_changes_nothing(db, format, whole_turns):
    added = run_import(db, SAMPLE[format]).added
    if whole_turns:
        for id, thread in threads(db).items():
            for seq in range(1, thread.turn_count + 1):
                db.thread(id).redact(turn=seq)
    else:
        assert db.redact(*long_words(db))
    before = everything(db)
    assert counts(run_import(db, SAMPLE[format])) == (0, 0, added, 0)
    assert everything(db) == before


@pytest.mark.parametrize("how", [{"texts": [KEY]}, {"turn": 1}])
def test_a_log_that_repeats_the_text_as_it_grows(db, tmp_path, how):
    session, prompt = Transcript(A), f"The key to the mill is {KEY}"
    session.exchange(prompt) if "texts" in how else session.user(prompt)
    bookmarks = {}
    run_import(db, session.save(tmp_path), bookmarks=bookmarks)
    db.stream(v1.RedactRequest(thread_id=A, **how)).all()
    for line in (
        {"type": "last-prompt", "lastPrompt": prompt},
        {"type": "custom-title", "customTitle": prompt},
        {"type": "summary", "summary": f"Asked: {prompt}"},
    ):
        session.records.append(line | {"sessionId": A})
        session.exchange("Go on")
        path = session.save(tmp_path)
        assert counts(run_import(db, path, bookmarks=bookmarks)) == (0, 1, 0, 3)
        assert KEY not in str(everything(db))
    assert counts(run_import(db, path)) == (0, 0, 1, 0)


def test_a_compaction_that_copies_the_message(db, tmp_path):
    rollout = Rollout(A)
    rollout.say(f"the key is {KEY}")
    run_import(db, rollout.save(tmp_path))
    db.redact(KEY)
    rollout.add("compacted", {"replacement_history": [item(f"the key is {KEY}")]})
    assert counts(run_import(db, path := rollout.save(tmp_path)))[:2] == (0, 1)
    assert KEY not in str(everything(db))
    assert counts(run_import(db, path)) == (0, 0, 1, 0)


def test_a_fork_that_the_tool_makes_afterwards(db, tmp_path):
    session = Transcript(A)
    session.exchange(f"the key is {KEY}")
    run_import(db, session.save(tmp_path))
    db.redact(KEY)
    fork = session.fork(B)
    fork.records.append({"type": "custom-title", "customTitle": f"Retry {KEY}", "sessionId": B})
    assert run_import(db, path := fork.save(tmp_path)).added == 1
    assert (threads(db)[B].title, KEY in str(everything(db))) == ("Retry [REDACTED]", False)
    assert counts(run_import(db, path)) == (0, 0, 1, 0)


def test_a_document_that_grows_or_branches(db, tmp_path):
    def save(*said, **fields):
        (path := tmp_path / "chat.json").write_text(json.dumps(chat(*said, id="chat", **fields)))
        return path

    run_import(db, save(f"It is {KEY}", "Noted", note="pin-9911"))
    db.redact(KEY, "pin-9911")
    grown = save(f"It is {KEY}", "Noted", f"Say {KEY}", note="pin-9911", more=KEY)
    assert counts(run_import(db, grown)) == (0, 1, 0, 1)
    assert run_import(db, save(f"It is {KEY}", f"So {KEY}", note="pin-9911")).added == 1
    assert not re.search(f"{KEY}|pin-9911", str(everything(db)))


def test_a_new_branch_does_not_get_the_old_title(db, tmp_path):
    [conversation, *_] = sample("chatgpt")
    (path := tmp_path / "chat.json").write_text(json.dumps([conversation | {"title": "pin-9911"}]))
    run_import(db, path)
    db.redact("pin-9911")
    forks = [id for id, thread in threads(db).items() if thread.HasField("lineage")]
    assert [db.thread(id).delete() for id in forks]
    assert run_import(db, path).added == len(forks)
    assert "pin-9911" not in str(everything(db))


@pytest.mark.slow
def test_an_old_copy_of_a_json_stores_file(daemon_on, tmp_path):
    with daemon_on("json") as daemon:
        with daemon.connect() as db:
            db.create("chat", state={"a": KEY}).append({"role": "user", "content": f"It is {KEY}"})
            (path,) = daemon.home.glob("threads/**/chat.json")
            (copy := tmp_path / "chat.json").write_bytes(path.read_bytes())
            db.redact(KEY)
            (notice,) = run_import(db, copy).notices
            assert "has been redacted" in str(notice)
            assert (list(threads(db)), KEY in str(everything(db))) == (["chat"], False)
        with daemon.connect(namespace="elsewhere") as other:
            run_import(other, copy)
            assert "threadd" not in other.thread("chat").state["threadd.import"]["rest"]
        daemon.stop()
        path.write_bytes(copy.read_bytes())
        with daemon.start().connect() as db:
            assert (list(threads(db)), KEY in str(everything(db))) == (["chat"], False)
            assert (len(turns(db, "chat")), KEY in path.read_text()) == (1, False)
