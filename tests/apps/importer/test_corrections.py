"""Importing again corrects what was read otherwise before, and doubles nothing."""

from unittest.mock import patch

import pytest
from support.coding_logs import A, B, Rollout, Transcript, contents, context, item, prompts, spent
from support.importing import SAMPLE, counts, jsonl, run_import, texts, threads, turns
from support.message_trees import PARENTS, chatgpt_reply, claude_ai_tree, ore_tree, saved

from threadd import v1
from threadd.apps.importer import job
from threadd.testing import Daemon


def write_histories(folder):
    """Files that the first release reads wrongly, each in its own way."""
    session = Transcript(A)
    session.user("<command-message>x</command-message><command-name>/grind</command-name>")
    start = session.reply("on it", tokens=1000)
    session.exchange("undone")
    session.exchange("instead", start)
    session.user("old style", None, isSidechain=True)
    session.reply("aside", isSidechain=True)
    session.queue("enqueue", content="finer")
    session.queue("remove")
    session.save(folder)
    del session.records[-4:]
    session.tip = session.records[-1]["uuid"]
    branch = session.fork(B)
    branch.exchange("detour")
    branch.save(folder, "0-before-its-source")
    rollout = Rollout("rollout")
    rollout.exchange("one", tokens=1000)
    fork = rollout.fork("fork")
    fork.add("compacted", {"message": "so far", "replacement_history": [item("so far")]})
    fork.add("response_item", {"type": "tool_search_output", "call_id": "s", "tools": []})
    fork.exchange("undone")
    fork.event("thread_rolled_back", num_turns=1)
    later = Rollout("rollout", 1000, rollout.total)
    later.exchange("two")
    for number, log in enumerate([rollout, fork, later]):
        log.save(folder, f"rollout-{number}")
    saved(folder, ore_tree(), "ore.json")
    saved(folder, claude_ai_tree() | {"uuid": "claude"}, "claude.json")
    saved(folder, chatgpt_reply("Rye. \ue200cite\ue202turn0\ue201"), "chatgpt.json")
    reply = {"role": "assistant", "content": "Hi.", "metadata": {"usage": {"input_tokens": 9}}}
    (folder / "gptme.jsonl").write_text(jsonl([reply]))


def timeless(db):
    """Sources without times get the clock's, and the first release did not read ore's."""
    found = contents(db)
    for *_, stored in found.values():
        for turn in stored:
            turn.ClearField("created_at")
    return {id: (*each[:3], *each[4:]) for id, each in found.items()}


@pytest.fixture
def old_store(first_release, tmp_path):
    """Imports folders with the first release, and returns today's daemon on the same store."""
    daemon = Daemon(tmp_path / "home")

    def old_store(*folders):
        with Daemon(tmp_path / "home", env=first_release.env):
            for folder in folders:
                home = {"THREADD_HOME": str(tmp_path / "home")}
                first_release.python("-m", "threadd", "import", folder, env=home)
        return daemon.start()

    yield old_store
    daemon.close()
    assert "Traceback" not in daemon.log


def test_the_first_releases_import_becomes_todays(old_store, tmp_path):
    write_histories(folder := tmp_path / "histories")
    # ore writes its turns in another order each time, for which the first release made a fork.
    (earlier := tmp_path / "earlier").mkdir()
    saved(earlier, ore_tree(dict(reversed(PARENTS.items()))))
    daemon = old_store(earlier, folder)
    with daemon.connect() as db, daemon.connect(namespace="fresh") as fresh:
        assert (spent(db)["fork"], spent(db)[B], "undone" in context(db, A)) == (1100, 1300, True)
        before = contents(db)
        assert run_import(db, folder, dry_run=True).updated
        assert contents(db) == before
        counts(run_import(db, folder))
        run_import(fresh, folder)
        assert timeless(db) == timeless(fresh)
        assert (spent(db)["fork"], spent(db)[B], "undone" in context(db, A)) == (100, 100, False)
        assert counts(run_import(db, folder))[::3] == (0, 0)
        assert run_import(db, folder).updated == 0
        assert db.verify() == []


@pytest.mark.parametrize("is_changed", [False, True])
def test_an_export_that_the_first_release_took_for_a_chat(old_store, is_changed):
    with old_store(SAMPLE["opencode"]).connect() as db:
        [former] = threads(db)
        if is_changed:
            db.thread(former).annotate(1, "rating", 5)
        report = run_import(db, SAMPLE["opencode"])
        assert (former in threads(db), len(threads(db))) == (is_changed, 1 + is_changed)
        assert [notice.kind for notice in report.notices] == ["misread"] * is_changed


def test_such_an_export_with_an_id_is_corrected_in_its_thread(old_store):
    daemon = old_store(SAMPLE["hermes"])
    with daemon.connect() as db, daemon.connect(namespace="fresh") as fresh:
        run_import(fresh, SAMPLE["hermes"])
        [thread] = threads(db)
        for each in (fresh, db):
            prompt = next(turn for turn in turns(each, thread) if turn.role == "user")
            each.thread(thread).annotate(prompt.seq, "rating", 5)
        counts(run_import(db, SAMPLE["hermes"]))
        assert (turns(db, thread), spent(db)) == (turns(fresh, thread), spent(fresh))


def test_a_new_fork_of_what_the_first_release_imported(old_store, tmp_path):
    session = Transcript(A)
    session.exchange("plan", tokens=1000)
    fork = session.fork(B)
    fork.exchange("detour")
    with old_store(session.save(tmp_path / "old")).connect() as db:
        run_import(db, fork.save(tmp_path))
        assert spent(db) == {A: 1000, B: 100}


def test_what_was_added_here_outlasts_a_correction(db, tmp_path):
    session = Transcript(A)
    session.user("grind")
    session.queue("enqueue", content="finer")
    session.reply("ground")
    run_import(db, session.save(tmp_path))
    chat = db.thread(A)
    note = v1.Turn(role="user", parts=[{"text": "mine"}], replaces={"first": 3, "last": 3})
    note.state_delta["step"], note.usage.input_tokens = "1", 7
    db.call(v1.AppendRequest(thread_id=A, turns=[note]))
    chat.state["step"] = 2
    chat.annotate(3, "rating", 5)
    before = threads(db)[A]
    session.attach("finer")
    assert counts(run_import(db, session.save(tmp_path))) == (0, 1, 0, 1)
    assert (prompts(db, A), context(db, A)) == (["grind", "mine", "finer"],) * 2
    assert (turns(db, A)[2].annotations, chat.state["step"]) == ({"rating": "5"}, 2)
    assert (spent(db), threads(db)[A].uid) == ({A: 107}, before.uid)


def test_a_long_correction_goes_in_batches_and_an_old_copy_undoes_none(db, tmp_path):
    session = Transcript(A)
    session.queue("enqueue", content="finer")
    for number in range(4):
        session.reply(str(number))
    old = session.save(tmp_path, "old")
    run_import(db, old)
    session.attach("finer")
    with patch.object(job, "BATCH_TURNS", 2):
        assert counts(run_import(db, session.save(tmp_path))) == (0, 1, 0, 1)
    assert counts(run_import(db, old)) == (0, 0, 1, 0)
    assert (texts(db, A), spent(db)) == ([*"0123", "finer"], {A: 400})


def test_a_line_that_is_refused_may_start_a_rewind(db, tmp_path):
    session = Transcript(A)
    start = session.exchange("one")
    session.user("refused", uuid="x" * 2000)
    session.exchange("two", start)
    session.exchange("three", start)
    assert run_import(db, session.save(tmp_path)).skipped == 1
    assert context(db, A) == ["one", "re one", "three", "re three"]


def test_no_correction_brings_back_what_was_redacted(db, tmp_path):
    session = Transcript(A)
    session.queue("enqueue", content="finer")
    session.exchange("the key is hunter2")
    fork = session.fork(B)
    run_import(db, fork.save(tmp_path))
    db.redact("hunter2")
    fork.attach("finer")
    counts(run_import(db, fork.save(tmp_path), session.save(tmp_path)))
    assert "hunter2" not in str(turns(db, B))
    assert (prompts(db, B), spent(db)) == (["the key is [REDACTED]", "finer"], {A: 100, B: 0})


def test_a_compaction_that_was_redacted_before_it_was_read(old_store, tmp_path):
    rollout = Rollout(A)
    rollout.say("## My request for Codex:\nthe key is hunter2")
    rollout.add("compacted", {"replacement_history": [item("the key is hunter2")]})
    with old_store(path := rollout.save(tmp_path / "old")).connect() as db:
        db.redact("hunter2")
        counts(run_import(db, path))
        assert "hunter2" not in str(contents(db))
