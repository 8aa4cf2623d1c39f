"""What was billed once is counted once, and a fork in the tool is a fork here."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest
from support.coding_logs import A, B, C, Rollout, Transcript, context, spent
from support.importing import counts, run_import, threads

from threadd import v1
from threadd.apps.exporter import Exporter

ORDERS = [
    order if order == (2, 1, 0) else pytest.param(order, marks=pytest.mark.slow)
    for order in permutations(range(3))
]


def three_generations(kind, **style):
    first = kind(A)
    first.exchange("plan", tokens=1000)
    second = first.fork(B, **style)
    second.exchange("detour", tokens=500)
    third = second.fork(C, **style)
    third.exchange("further", tokens=30)
    first.exchange("go on", tokens=500)
    return first, second, third


def sources(db):
    pages = db.stream(v1.TreeRequest(thread_id=A))
    return {each.id: each.lineage.source_id for page in pages for each in page.relatives}


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize("kind", [Transcript, Rollout])
def test_forks_in_any_order(db, tmp_path, kind, order):
    paths = [log.save(tmp_path) for log in three_generations(kind)]
    for index in order:
        run_import(db, paths[index])
    assert spent(db) == {A: 1500, B: 500, C: 30}
    assert sources(db) == {A: "", B: A, C: B}
    assert context(db, C) == ["plan", "re plan", "detour", "re detour", "further", "re further"]
    assert counts(run_import(db, tmp_path)) == (0, 0, 3, 0)
    for path in paths:
        _, lines = Exporter(db, pytest.fail).thread(threads(db)[path.stem], "native")
        assert b"".join(lines) == path.read_bytes()


@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_codex_forks_that_point_into_their_sources(db, tmp_path, order):
    first = Rollout(A)
    first.exchange("plan", tokens=1000)
    second = first.point_to(B)
    second.exchange("detour", tokens=500)
    third = second.point_to(C)
    third.event("thread_rolled_back", num_turns=1)
    third.exchange("further", tokens=30)
    first.exchange("go on", tokens=500)
    paths = [log.save(tmp_path) for log in (first, second, third)]
    notices = [notice for index in order for notice in run_import(db, paths[index]).notices]
    assert bool(notices) == (order != (0, 1, 2))
    assert (spent(db), sources(db)) == ({A: 1500, B: 500, C: 30}, {A: "", B: A, C: B})
    assert context(db, C) == ["plan", "re plan", "further", "re further"]
    db.thread(A).delete()
    assert counts(run_import(db, *paths[1:])) == (0, 0, 2, 0)
    _, lines = Exporter(db, pytest.fail).thread(threads(db)[C], "native")
    assert b"".join(lines) == paths[2].read_bytes()


@pytest.mark.parametrize("kind", [Transcript, Rollout])
def test_forks_count_an_absent_or_deleted_source_once(db, tmp_path, kind):
    first = kind(A)
    first.exchange("plan", tokens=1000)
    for id in (B, C):
        fork = first.fork(id)
        fork.exchange(id, tokens=500)
        fork.save(tmp_path / "forks")
    run_import(db, tmp_path / "forks")
    assert spent(db) == {B: 1500, C: 500}
    run_import(db, first.save(tmp_path))
    assert spent(db) == {A: 1000, B: 500, C: 500}
    db.thread(A).delete()
    run_import(db, tmp_path / "forks")
    assert spent(db) == {B: 1500, C: 500}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("style", ["flag", "resume"])
def test_a_claude_code_fork_that_does_not_name_its_source(db, tmp_path, style, step):
    run_import(
        db, *[log.save(tmp_path) for log in three_generations(Transcript, style=style)[:2]][::step]
    )
    assert (spent(db), sources(db)) == ({A: 1500, B: 500}, {A: "", B: A})


@pytest.mark.parametrize("step", [1, -1])
def test_a_codex_replay_that_was_written_slowly(db, tmp_path, step):
    first, second, _ = three_generations(Rollout)
    second.records = [each | {"timestamp": second.time()} for each in second.records]
    run_import(db, *[first.save(tmp_path), second.save(tmp_path)][::step])
    assert spent(db) == {A: 1500, B: 500}


@pytest.mark.parametrize("step", [1, -1])
def test_a_subagent_counts_only_its_own_calls(db, tmp_path, step):
    parent = Rollout(A)
    parent.exchange("plan", tokens=1000)
    agent = parent.fork(B, as_subagent=True)
    agent.exchange("look", tokens=500)
    session = Transcript(C)
    session.exchange("plan", tokens=700)
    aside = session.fork(C, "resume")
    aside.exchange("by the way", tokens=20)
    aside.records = [each | {"isSidechain": True, "agentId": "x"} for each in aside.records]
    paths = [log.save(tmp_path, str(n)) for n, log in enumerate([parent, agent, session, aside], 1)]
    run_import(db, *paths[::step])
    assert spent(db) == {A: 1000, B: 500, C: 700, f"{C}/subagents/agent-x": 20}
    assert threads(db)[B].metadata["parent_thread"] == A


def test_strangers_with_equal_numbers_or_ids_both_count(db, tmp_path):
    for id in (A, B):
        rollout, session = Rollout(f"codex-{id}"), Transcript(id)
        rollout.exchange("ping")
        session.reply(f"pong {id}", id="msg_1")
        run_import(db, rollout.save(tmp_path), session.save(tmp_path))
    assert list(spent(db).values()) == [100] * 4


@pytest.mark.parametrize("step", [1, -1])
def test_a_codex_thread_that_spans_files(db, tmp_path, step):
    first = Rollout(A)
    first.exchange("one", tokens=1000)
    first.exchange("undone", tokens=200)
    second = Rollout(A, start=1000, total=first.total)
    second.add("event_msg", first.records[-1]["payload"])
    second.event("thread_rolled_back", num_turns=1)
    second.exchange("two", tokens=300)
    for path in [first.save(tmp_path, "1"), second.save(tmp_path, "2")][::step]:
        run_import(db, path)
    assert (spent(db), context(db, A)) == ({A: 1500}, ["one", "re one", "two", "re two"])
    assert threads(db)[A].title == "one"
    assert counts(run_import(db, tmp_path)) == (0, 0, 2, 0)


def test_a_dry_run_claims_nothing(db, tmp_path):
    first, second, _ = three_generations(Transcript)
    assert counts(run_import(db, first.save(tmp_path), dry_run=True)) == (1, 0, 0, 4)
    run_import(db, second.save(tmp_path))
    assert counts(run_import(db, tmp_path, dry_run=True)) == (1, 0, 1, 4)
    assert spent(db) == {B: 1500}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Transcript, Rollout])
def test_imports_that_race(daemon, db, tmp_path, kind):
    paths = [log.save(tmp_path) for log in three_generations(kind)]

    def one(order):
        with daemon.connect(namespace=db.namespace) as own:
            return counts(run_import(own, *order))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(one, permutations(paths)))
    assert sum(spent(db).values()) == 2030
    # A fork keeps a call that it has claimed and not yet stored, until its source is read again.
    run_import(db, tmp_path)
    assert spent(db) == {A: 1500, B: 500, C: 30}


@pytest.mark.parametrize("kind", [Transcript, Rollout])
def test_a_fork_that_outlives_its_source_does_not_double_the_next_import(db, tmp_path, kind):
    def reported():
        spendings = [each for page in db.stream(v1.UsageRequest()) for each in page.spendings]
        return [(each.thread_id, each.usage.input_tokens) for each in spendings]

    log = kind(A)
    log.exchange("plan", tokens=1000)
    for fork in ("f1", "f2"):
        run_import(db, log.save(tmp_path))
        assert reported() == [(A, 1000)]
        db.thread(A).fork(id=fork)
        db.thread(A).delete()
        assert reported() == [("f1", 1000)]
