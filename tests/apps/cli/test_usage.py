"""`usage`, and the daemon's call behind it."""

import random
from datetime import UTC, datetime

import pytest

from threadd import v1


def spend(db, thread, *tokens, model="", at=None):
    turns = [
        v1.Turn(
            role="assistant",
            parts=[v1.Part(text="x")],
            model=model,
            created_at=at,
            usage=v1.Usage(output_tokens=amount, output_cost=amount / 10, context_window=500),
        )
        for amount in tokens
    ]
    db.call(v1.AppendRequest(thread_id=thread, turns=turns))


def by(cli, group, *flags):
    rows = cli("usage", "--json", "--by", group, *flags).objects
    assert all(row["cost"] == pytest.approx(row["output_tokens"] / 10) for row in rows)
    return {row[group]: row["output_tokens"] for row in rows}


@pytest.fixture
def family(db):
    source = db.create("source", cwd="/a", model="usual")
    spend(db, "source", 1, 2, 4, model="big")
    source.fork(at=2, id="elder", cwd="/b")
    source.fork(at=1, id="younger", cwd="/c")
    spend(db, "elder", 10)
    return source


def test_shared_turns_count_once_for_their_writer(cli, family):
    assert by(cli, "cwd") == {"/a": 7, "/b": 10}
    assert by(cli, "model") == {"big": 7, "usual": 10}
    assert by(cli, "thread", "--cwd", "/b") == {"elder": 10}


def test_truncation_refunds_nothing(cli, family):
    family.truncate(keep=0)
    assert by(cli, "thread") == {"source": 7, "elder": 10}
    assert by(cli, "thread", "--cwd", "/a") == {"source": 7}
    assert by(cli, "model") == {"big": 3, "usual": 14}


def test_the_oldest_fork_answers_for_a_deleted_source(cli, db, family):
    family.delete()
    assert by(cli, "thread") == {"elder": 13}
    db.thread("elder").delete()
    assert by(cli, "thread") == {"younger": 1}


def test_days_are_local_and_the_period_is_that_of_the_turns(cli, db):
    db.create("a")
    for amount, minute in ((1, 14), (2, 15)):
        spend(db, "a", amount, at=datetime(2026, 3, 1, 18, minute, tzinfo=UTC))
    nepal = cli.piped("usage", env={"TZ": "NPT-5:45"})
    assert nepal.rows == [
        ["2026-03-01", "0", "1", "0", "0", "0.100000"],
        ["2026-03-02", "0", "2", "0", "0", "0.200000"],
    ]
    assert by(cli, "thread", "--since", "2026-03-01T18:15Z") == {"a": 2}
    assert by(cli, "thread", "--before", "2026-03-01T18:15Z") == {"a": 1}


def test_a_terminal_gets_a_total(cli, family):
    lines = cli.terminal("usage", "--by", "model").plain.splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["usual", "0", "10", "0", "0", "1.00"],
        ["big", "0", "7", "0", "0", "0.70"],
        ["total", "0", "17", "0", "0", "1.70"],
    ]


def test_many_turns_and_threads(cli, db):
    db.create("long")
    spend(db, "long", *[1] * 2500, model="m")
    opening = v1.Usage(output_tokens=10, output_cost=1)
    db.batch(v1.CreateRequest(usage=opening) for _ in range(600))
    assert by(cli, "model") == {"m": 2500, "": 6000}


@pytest.mark.parametrize("seed", range(3))
def test_totals_agree_with_the_threads_whatever_happened_to_them(cli, db, seed):
    chance = random.Random(seed)
    chats = [db.create(usage=v1.Usage(output_tokens=30, output_cost=3))]
    for _ in range(60):
        chat = chance.choice(chats)
        point, amount = chance.randint(0, chat.info().turn_count), chance.randint(1, 99)
        usage = v1.Usage(output_tokens=amount, output_cost=amount / 10)
        match chance.choice(["spend", "spend", "fork", "snapshot", "truncate", "add"]):
            case "spend":
                spend(db, chat.id, amount, 7)
            case "fork":
                chats.append(chat.fork(at=point))
            case "snapshot":
                unsaved = [v1.Turn(role="assistant", parts=[v1.Part(text="x")], usage=usage)]
                db.call(
                    v1.CreateForkRequest(source_id=chat.id, mode="live_snapshot", turns=unsaved)
                )
            case "truncate":
                chat.truncate(keep=point)
            case "add":
                db.call(v1.UpdateRequest(thread_id=chat.id, add_usage=usage))
    own = {thread.id: thread.usage.output_tokens for thread in db.list()}
    assert by(cli, "thread") == {name: tokens for name, tokens in own.items() if tokens}
