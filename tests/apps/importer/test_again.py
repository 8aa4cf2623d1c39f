"""Importing a source that was imported before."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.importing import (
    SAMPLE,
    SESSION,
    all_texts,
    chat,
    counts,
    jsonl,
    run_import,
    sample,
    texts,
    threads,
    turns,
)

from threadd import v1
from threadd.apps.importer import job
from threadd.common.errors import Unavailable


@pytest.fixture
def take(db, tmp_path):
    """Imports records from a file with a new name, and returns the counts."""
    numbers = count()

    def take(*records, **options):
        path = tmp_path / f"{next(numbers)}.jsonl"
        path.write_text(jsonl(records))
        return counts(run_import(db, path, **options))

    return take


def say(db, thread_id, text):
    db.thread(thread_id).append({"role": "user", "content": text})


def test_a_copy_in_another_encoding_changes_nothing(db, tmp_path):
    added = counts(run_import(db, *SAMPLE.values()))[0]
    before = threads(db)
    for number, path in enumerate(SAMPLE.values()):
        text = path.read_text(encoding="utf-8").replace("\n", "\r\n")
        (tmp_path / f"{number}.json").write_bytes(text.encode("utf-16"))
    assert counts(run_import(db, tmp_path)) == (0, 0, added, 0)
    assert threads(db) == before


@pytest.mark.parametrize(("format", "spent"), [("claude-code", (10, 27)), ("codex", (110, 15))])
def test_a_log_that_grows_line_by_line_ends_as_the_whole(db, take, format, spent):
    records = sample(format)
    take(*records[:2])
    for length in range(3, len(records) + 1):
        assert take(*records[:length]) == (0, 1, 0, 1)
    [thread] = threads(db).values()
    assert [json.loads(turn.native.data) for turn in turns(db, thread.id)] == records
    assert (thread.usage.input_tokens, thread.usage.output_tokens) == spent
    assert thread.model.endswith("-test")
    assert thread.updated_at.ToJsonString().startswith("2026-04-0")


def test_a_rewritten_log_keeps_both_versions_and_counts_usage_once(db, take):
    records = sample("claude-code")
    take(*records)
    records[3]["message"]["content"][0]["text"] = "Edited."
    del records[2]
    assert take(*records) == (0, 1, 0, 1)
    assert take(*records) == (0, 0, 1, 0)
    assert {"Edited.", "I will look at the timing."} < set(texts(db, SESSION))
    assert threads(db)[SESSION].usage.output_tokens == 27


def test_a_thread_continued_here_keeps_its_turns_and_gets_the_new_ones(db, take):
    take(chat("a", "b", id="t"))
    say(db, "t", "here")
    assert take(chat("a", "b", id="t")) == (0, 0, 1, 0)
    assert take(chat("a", "b", "c", id="t")) == (0, 1, 0, 1)
    assert all_texts(db) == [["a", "b", "here", "c"]]


def test_a_rewritten_conversation_becomes_a_fork_that_can_grow(db, take):
    take(chat("a", "b", "c", id="t"))
    assert take(chat("a", "x", id="t")) == (1, 0, 0, 1)
    assert take(chat("a", "x", "y", id="t")) == (0, 1, 0, 1)
    assert take(chat("a", "b", id="t")) == (0, 0, 1, 0)
    assert all_texts(db) == [["a", "b", "c"], ["a", "x", "y"]]
    assert sorted(thread.lineage.at for thread in threads(db).values()) == [0, 1]


def test_another_thread_with_the_same_id_is_left_alone(db, take):
    db.create("1")
    say(db, "1", "mine")
    assert take(chat("theirs", id=1)) == (1, 0, 0, 1)
    assert take(chat("theirs", id=1)) == (0, 0, 1, 0)
    assert all_texts(db) == [["mine"], ["theirs"]]


def test_conversations_without_ids(db, take):
    same, other = chat("hi", "a"), chat("hi", "b")
    assert take(same, same, same, other) == (4, 0, 0, 8)
    assert take(other, same, same, same) == (0, 0, 4, 0)
    assert take(same, same, same, chat("hi", "b", "more"), same) == (1, 1, 3, 3)
    assert not any(thread.HasField("lineage") for thread in threads(db).values())


@pytest.mark.slow
@settings(
    derandomize=True,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.lists(st.sampled_from("ab"), max_size=3), min_size=1, max_size=8))
def test_each_line_is_one_thread_however_alike(db, take, conversations):
    db.batch([v1.DeleteRequest(thread_id=id) for id in threads(db)])
    records = [chat(*words) for words in conversations]
    assert take(*records, dry_run=True) == take(*records)
    assert take(*records) == (0, 0, len(records), 0)
    assert all_texts(db) == sorted(conversations)


def test_a_later_chatgpt_export_adds_only_its_new_branch(db, take):
    [record] = sample("chatgpt")
    assert take(record) == (2, 0, 0, 6)
    node = json.loads(json.dumps(record["mapping"]["d"]).replace("Will it hold?", "And wet?"))
    record["mapping"]["f"] = node | {"parent": "b"}
    record["current_node"] = "f"
    assert take(record) == (0, 1, 1, 1)
    assert take(record) == (0, 0, 2, 0)
    assert [path[-1] for path in all_texts(db)] == ["And wet?", "Not under load."]


def test_a_total_of_usage_is_counted_once_through_growth_and_compaction(db, take):
    record = sample("kodelet")
    take(record)
    record["rawMessages"][2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    record["rawMessages"].append({"role": "assistant", "content": "Four fifths."})
    record["usage"]["outputTokens"] = 20
    assert take(record) == (0, 1, 0, 1)
    record["rawMessages"] = [{"role": "user", "content": "In short: four fifths."}]
    record["usage"]["outputTokens"] = 25
    assert take(record) == (1, 0, 0, 1)
    assert sorted(thread.usage.output_tokens for thread in threads(db).values()) == [5, 20]


def test_fields_follow_the_source_unless_they_were_changed_here(db, take):
    def version(number):
        pairs = dict.fromkeys(("followed", "edited", "removed"), "1") | {"followed": str(number)}
        return chat(
            "a", id="t", title=f"v{number}", summary=f"v{number}", metadata=pairs, updated_at=number
        )

    take(version(1))
    mine = v1.ThreadFields(summary="mine", metadata={"edited": "mine"})
    db.call(v1.UpdateRequest(thread_id="t", fields=mine, remove_metadata=["removed"]))
    edited_at = threads(db)["t"].updated_at
    assert take(version(2)) == (0, 1, 0, 0)
    assert take(version(1)) == (0, 0, 1, 0)
    thread = threads(db)["t"]
    assert (thread.title, thread.summary, thread.updated_at) == ("v2", "mine", edited_at)
    assert dict(thread.metadata) == {"followed": "2", "edited": "mine"}


def outcome(db):
    return {
        id: (thread.title, thread.usage, thread.lineage.at, [turn.id for turn in turns(db, id)])
        for id, thread in threads(db).items()
    }


@pytest.fixture
def expected(daemon, db):
    """What an undisturbed import of the samples leaves."""
    with daemon.connect(namespace=f"{db.namespace}-whole") as other:
        run_import(other, *SAMPLE.values())
        return outcome(other)


@pytest.mark.slow
def test_an_import_that_breaks_off_at_any_write_resumes(daemon, db, expected):
    for writes in count():
        with daemon.connect(namespace=f"{db.namespace}-{writes}") as fresh:
            left, batch = iter(range(writes)), fresh.batch

            def failing(*args, left=left, batch=batch, **options):
                if next(left, None) is None:
                    raise Unavailable("cut off")
                return batch(*args, **options)

            try:
                with patch.object(fresh, "batch", failing), patch.object(job, "BATCH_TURNS", 7):
                    run_import(fresh, *SAMPLE.values())
                break
            except Unavailable:
                run_import(fresh, *SAMPLE.values())
                assert outcome(fresh) == expected
    assert writes > 4


def test_imports_that_race_add_everything_once(daemon, db, expected):
    def one(_):
        with daemon.connect(namespace=db.namespace) as own:
            return counts(run_import(own, *SAMPLE.values()))

    with patch.object(job, "BATCH_TURNS", 2), ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(one, range(4)))
    assert outcome(db) == expected
    assert sum(added for added, *_ in reports) == len(expected)
    assert sum(new for *_, new in reports) == sum(
        len(ids) - at for *_, at, ids in expected.values()
    )
