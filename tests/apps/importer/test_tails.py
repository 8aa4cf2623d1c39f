"""Going on with a log from a bookmark."""

from unittest.mock import patch

import pytest
from support.coding_logs import A, B, Rollout, Transcript, contents, item, spent
from support.importing import counts, jsonl, run_import, texts

from threadd.formats import files


@pytest.fixture
def grow(db, tmp_path):
    """Appends to a file and imports it. Returns the report, with how many records it `read`."""
    path, bookmarks, split = tmp_path / f"{A}.jsonl", {}, files.split

    def grow(text):
        read = []
        with path.open("a") as file:
            file.write(text)
        with patch.object(files, "split", lambda *a: (read.append(i) or i for i in split(*a))):
            report = run_import(db, path, bookmarks=bookmarks)
        report.read = len(read)
        return report

    grow.path, grow.bookmarks = path, bookmarks
    return grow


def eventful_session():
    session, title = Transcript(A), {"type": "ai-title", "aiTitle": "Flour", "sessionId": A}
    start = session.exchange("one")
    session.records += [title] * 3
    first = session.call("a", id="m")
    session.call("b", id="m", tokens=150)
    session.queue("enqueue", content="finer")
    session.result("a", first)
    session.attach("finer")
    session.exchange("two", start)
    session.records += [title, session.records[0]]
    session.compact("so far", [session.tip])
    session.exchange("three")
    return session


def eventful_rollout():
    source = Rollout(B)
    source.exchange("one")
    rollout = source.fork(A)
    rollout.exchange("two")
    rollout.records.append(rollout.records[-1])
    rollout.event("thread_rolled_back", num_turns=1)
    rollout.add("compacted", {"message": "so far"})
    rollout.add("compacted", {"replacement_history": [item("so far")]})
    rollout.exchange("three")
    return rollout


@pytest.mark.parametrize("step", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("log", [eventful_session, eventful_rollout])
def test_tails_end_as_the_whole_file_does(daemon, db, grow, log, step):
    records = log().records
    for start in range(0, len(records), step):
        assert not grow(jsonl(records[start : start + step])).notices
    with daemon.connect(namespace=f"{db.namespace}-whole") as other:
        run_import(other, grow.path)
        assert contents(db) == contents(other)
    assert counts(run_import(db, grow.path)) == (0, 0, 1, 0)


@pytest.mark.parametrize("kind", [Transcript, Rollout])
def test_the_cost_follows_the_tail(db, grow, kind):
    log, sizes = kind(A), []
    for _ in range(2):
        before = len(log.records) if sizes else 0
        for n in range(60):
            log.exchange(f"ask {n}")
        assert grow(jsonl(log.records[before:])).read == len(log.records) - before
        sizes.append(len(grow.bookmarks[str(grow.path)]))
    assert sizes[1] < 1.05 * sizes[0]
    assert (counts(grow("")), spent(db)) == ((0, 0, 1, 0), {A: 12_000})


def test_half_a_line_waits_and_a_broken_one_has_its_number(db, grow):
    session = Transcript(A)
    for text in "abc":
        session.user(text)
    lines = [jsonl([record]) for record in session.records]
    grow(lines[0] + lines[1][:30])
    assert grow(lines[1][30:].rstrip()).read == 1
    [notice] = grow("\n{broken\n" + lines[2]).notices
    assert (notice.line, texts(db, A)) == (3, ["a", "b", "c"])


@pytest.mark.parametrize("change", ["rewritten", "shortened", "deleted here", "damaged bookmark"])
def test_any_other_change_reads_the_whole_file(db, grow, change):
    session = Transcript(A)
    session.exchange("one")
    grow(jsonl(session.records))
    if change == "rewritten":
        grow.path.write_text(grow.path.read_text().replace("re one", "re uno"))
    elif change == "shortened":
        grow.path.write_text(jsonl(session.records[:1]))
    elif change == "deleted here":
        db.thread(A).delete()
    else:
        grow.bookmarks[str(grow.path)] = b"[1,"
    session.user("two")
    assert grow(jsonl(session.records[2:])).read == len(grow.path.read_text().splitlines())
    assert {"one", "re one", "two"} <= set(texts(db, A))


def test_a_conversation_that_is_not_admitted_is_left_out(db, tmp_path):
    paths = [Rollout(id).save(tmp_path) for id in (A, B)]
    run_import(db, *paths, admit=lambda conversation: conversation.id == B)
    assert list(spent(db)) == [B]
