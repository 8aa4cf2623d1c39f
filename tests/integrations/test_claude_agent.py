import asyncio
import json
import random
import shlex
import sys
import uuid

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk.testing import run_session_store_conformance
from support import scripted_claude
from support.importing import SESSION, jsonl, run_import, sample, threads, turns

import threadd
from threadd.integrations.claude_agent import ThreaddSessionStore
from threadd.testing import Daemon

KEY = {"project_key": sdk.project_key_for_directory("/srv/loom"), "session_id": SESSION}


def titled(title):
    return {"type": "custom-title", "customTitle": title, "sessionId": SESSION}


def said(text, **more):
    return {"type": "user", "uuid": text, "message": {"role": "user", "content": text}} | more


ENTRIES = [
    *sample("claude-code")[:4],
    titled("Jam"),
    *sample("claude-code")[4:],
    titled("Shed"),
    {"type": "progress", "share": 1e-7, "cut": "\ud83d"},
    titled("Jam"),
]


@pytest.fixture
def store(adb):
    return ThreaddSessionStore(client=adb)


@pytest.fixture
def take_in(db, tmp_path):
    """Imports entries from a file, as `threadd import` does."""

    def take_in(entries, name=f"{SESSION}.jsonl"):
        (tmp_path / name).write_text(jsonl(entries))
        return run_import(db, tmp_path / name)

    return take_in


def readable(db):
    """All that a reader sees of the store's one thread."""
    [info] = threads(db).values()
    return (
        (info.id, info.title, info.summary, info.cwd, info.model, info.provider, info.tags),
        (info.usage, info.first_message, info.metadata["git_branch"]),
        [(t.id, t.role, t.parts, t.injected, t.usage, t.replaces) for t in turns(db, info.id)],
    )


async def test_the_sdks_conformance_suite(daemon):
    clients = []

    def make_store():
        clients.append(daemon.connect(namespace=uuid.uuid4().hex))
        return ThreaddSessionStore(client=clients[-1])

    await run_session_store_conformance(make_store)
    assert len(clients) == 15, "a probe, and one for each contract, the optional ones too"
    for client in clients:
        client.close()


async def test_a_query_is_mirrored_and_resumed_from_the_store(store, db, tmp_path, monkeypatch):
    program = tmp_path / "claude"
    command = shlex.join([sys.executable, "-I", "-S", scripted_claude.__file__])
    program.write_text(f"#!/bin/sh\nexec {command}\n")
    program.chmod(0o700)
    for name in ("HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PROJECT", sdk.project_key_for_directory(tmp_path))

    for prompt, resume in (("One", None), ("Two", scripted_claude.SESSION)):
        options = sdk.ClaudeAgentOptions(
            session_store=store, resume=resume, cli_path=program, cwd=tmp_path
        )
        assert len([message async for message in sdk.query(prompt=prompt, options=options)]) == 1
    texts = [turn.text for turn in db.thread(scripted_claude.SESSION).turns()]
    assert texts == ["One", "One", "Two", "One + Two"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
async def test_mirrored_and_imported_in_any_order_is_the_thread_that_an_import_makes(
    adb, db, take_in, seed
):
    take_in(ENTRIES)
    imported = readable(db)
    db.thread(SESSION).delete()

    rng, store, mirrored, written = random.Random(seed), ThreaddSessionStore(client=adb), 0, 2
    if seed == 0:
        take_in(ENTRIES)
    while mirrored < len(ENTRIES):
        if seed > 1 and rng.random() < 0.4:
            written = rng.randint(max(written, mirrored), len(ENTRIES))
            take_in(ENTRIES[:written])
        if rng.random() < 0.3:
            store = ThreaddSessionStore(client=adb)
        batch = ENTRIES[mirrored : mirrored + rng.randrange(1, 4)]
        await store.append(KEY, batch)
        mirrored += len(batch)
    assert readable(db) == imported
    assert take_in(ENTRIES).turns_added == 0
    assert readable(db) == imported
    assert await store.load(KEY) == ENTRIES


@pytest.mark.slow
async def test_a_real_transcript_is_counted_once_and_leaves_an_import_nothing_to_add(
    store, db, shared_data
):
    [path] = (shared_data / "claude-code").glob("258c7280-*.jsonl")
    entries = [json.loads(line) for line in path.read_bytes().splitlines()]
    key = KEY | {"session_id": path.stem}
    for start in range(0, len(entries), 97):
        await store.append(key, entries[start : start + 97])
    assert run_import(db, path).turns_added == 0
    [info] = db.list()
    assert (info.turn_count, info.message_count, info.usage.output_tokens) == (1863, 493, 38899)
    assert await store.load(key) == entries


async def test_an_imported_session_can_be_resumed_with_its_subagents(store, db, take_in):
    helper = [said("Look", isSidechain=True, agentId="a1", sessionId=SESSION)]
    take_in([*ENTRIES, ENTRIES[2]])
    take_in(helper, "agent-a1.jsonl")
    assert await store.load(KEY) == ENTRIES
    assert await store.list_subkeys(KEY) == ["subagents/agent-a1"]

    more = [said("More", sessionId=SESSION), titled("Shed")]
    await store.append(KEY, more)
    nested = KEY | {"subpath": "subagents/workflows/run-1/agent-a1"}
    await store.append(nested, helper)
    assert (await store.load(KEY), await store.load(nested)) == (ENTRIES + more, helper)
    assert await store.list_subkeys(KEY) == [nested["subpath"]]
    assert take_in([*ENTRIES, ENTRIES[2], *more]).turns_added == 0
    assert set(threads(db)) == {SESSION, f"{SESSION}/subagents/agent-a1"}
    await store.delete(KEY)
    assert threads(db) == {}


async def test_an_id_that_is_taken_gives_way_to_the_composite_one(store, db):
    db.create("notes")
    keys = [{"project_key": p, "session_id": s} for p in ("a", "b/c") for s in ("s", "notes")]
    await asyncio.gather(*(store.append(key, [key]) for key in keys[:2]))
    await asyncio.gather(*(store.append(key, [key]) for key in keys[2:]))
    composite = {"claude/a/notes", "claude/b%2Fc/notes", "claude/b%2Fc/s"}
    assert set(threads(db)) == {"notes", "s"} | composite
    db.thread("s").fork()
    await store.delete(keys[0])
    assert [await store.load(key) for key in keys] == [None, *([key] for key in keys[1:])]
    assert [each["session_id"] for each in await store.list_sessions("a")] == ["notes"]


async def test_a_session_id_cannot_pass_for_a_composite_one(store):
    await store.append({"project_key": "b", "session_id": "claude/a/s"}, [said("Mine")])
    assert await store.load({"project_key": "a", "session_id": "s"}) is None


async def test_racing_stores_keep_each_entry_once_and_each_project_apart(adb, store):
    keys = [KEY, KEY, KEY, KEY | {"project_key": "other"}]
    await asyncio.gather(
        *(
            ThreaddSessionStore(client=adb).append(key, [said("Both"), said(str(n)), titled("T")])
            for n, key in enumerate(keys)
        )
    )
    names = sorted(entry.get("uuid", "T") for entry in await store.load(KEY))
    assert names == ["0", "1", "2", "Both", "T", "T", "T"]
    assert await store.load(keys[3]) == [said("Both"), said("3"), titled("T")]


async def test_appends_keep_the_order_of_their_calls(store):
    entries = [said(str(n)) for n in range(6)]
    await asyncio.gather(*(store.append(KEY, [entry]) for entry in entries))
    assert await store.load(KEY) == entries


async def test_entries_are_deduplicated_by_uuid_and_never_refused(store):
    deep = json.loads("[" * 300 + "]" * 300)
    odd = [
        said("first"),
        {"type": "user", "uuid": "no message", "timestamp": "soon"},
        said("fragment", message={"content": [{"type": "text_delta"}]}),
        said("u" * 2000),
        said("deep", deep=deep),
        {"type": "x", "score": float("inf")},
        {"type": "x", "score": float("-inf")},
        {"type": "assistant", "message": {"content": "Hi", "model": "m" * 2000}},
        {"uuid": None},
        {"uuid": None},
        {},
    ]
    await store.append(KEY, [*odd, said("first", edited=True)])
    await store.append(KEY, [entry for entry in odd if entry.get("uuid")])
    await store.append(KEY, [said("last")])
    assert await store.load(KEY) == [*odd, said("last")]


async def test_an_entry_past_the_limit_costs_no_other():
    with Daemon(flags=["--max-turn-bytes", "2000"]) as daemon, daemon.connect() as db:
        store = ThreaddSessionStore(client=db)
        entries = [said("a"), said("b" * 1200, uuid="b"), said("c" * 3000, uuid="c"), said("d")]
        with pytest.raises(threadd.InvalidInput, match="max_turn_bytes"):
            await store.append(KEY, entries)
        assert await store.load(KEY) == [entries[0], entries[1], entries[3]]


async def test_the_sdks_helpers_see_what_they_see_in_memory(store, db, take_in):
    async def listed(store):
        sessions = await sdk.list_sessions_from_store(store, directory="/srv/loom")
        return sorted((each.summary, each.first_prompt, each.tag) for each in sessions)

    results = []
    for each in (store, sdk.InMemorySessionStore()):
        await each.append(KEY, ENTRIES)
        before = await listed(each)
        await sdk.tag_session_via_store(each, SESSION, "urgent", directory="/srv/loom")
        await sdk.fork_session_via_store(each, SESSION, directory="/srv/loom", title="Retry")
        messages = await sdk.get_session_messages_from_store(each, SESSION, directory="/srv/loom")
        results.append((before, await listed(each), messages))
    assert results[0] == results[1]

    take_in([*ENTRIES, titled("Imported")])
    assert [summary for summary, *_ in await listed(store)] == ["Imported", "Retry"]


async def test_a_title_and_turns_from_elsewhere_stay(store, db):
    await store.append(KEY, ENTRIES)
    chat = db.thread(SESSION)
    chat.update(title="Mine")
    chat.append({"role": "user", "content": "From the terminal"})
    await store.append(KEY, [said("More")])
    assert chat.info().title == "Mine"
    assert [turn.text for turn in chat.turns(last=2)] == ["From the terminal", "More"]
    assert await store.load(KEY) == [*ENTRIES, said("More")]


async def test_a_task_older_than_the_lease_writes_under_it(db, adb):
    store = ThreaddSessionStore(client=adb, user="mia", app="loom", ttl=60)
    locked = asyncio.Event()

    async def mirror():
        await locked.wait()
        await store.append(KEY, [said("a")])

    mirroring = asyncio.create_task(mirror())
    async with (await adb.thread(SESSION, create=True)).lock():
        locked.set()
        await mirroring
        (info,) = db.list()
        assert (info.id, info.user, info.app, info.proto.ttl.seconds) == (
            SESSION,
            "mia",
            "loom",
            60,
        )
        assert await store.load(KEY) == [said("a")]
        await store.delete(KEY)
    assert db.list().all() == []
