import asyncio
import random

import pytest
from google.adk.artifacts import InMemoryArtifactService
from google.adk.artifacts.base_artifact_service import ArtifactVersion
from google.adk.events import Event, EventActions
from google.adk.memory import InMemoryMemoryService
from google.adk.sessions import Session
from google.genai import types
from support.adk import APP, MIA, event, outcome

from threadd.integrations.adk import (
    ThreaddArtifactService,
    ThreaddMemoryService,
    ThreaddSessionService,
    files,
)

REFERENCE = f"artifact://apps/{APP}/users/mia/"
ARTIFACTS = [
    types.Part(text="blå"),
    types.Part(text=""),
    types.Part.from_bytes(data=b"\xff\xfb no picture", mime_type="image/png"),
    types.Part.from_bytes(data=b"", mime_type="application/octet-stream"),
    types.Part.from_bytes(data=b"", mime_type="text/csv"),
    {"inlineData": {"data": "AAEC", "mimeType": "not a type", "displayName": "Scan"}},
    types.Part.from_uri(file_uri="gs://bucket/scan.pdf", mime_type="application/pdf"),
    {"file_data": {"file_uri": f"{REFERENCE}sessions/s/artifacts/a.txt/versions/0"}},
    {"file_data": {"file_uri": f"{REFERENCE}artifacts/user:a.txt/versions/1"}},
    {"file_data": {"file_uri": "artifact://nowhere"}},
    types.Part(),
]


def plain(result):
    if isinstance(result, list):
        return [plain(item) for item in result]
    if isinstance(result, ArtifactVersion):
        uri = result.canonical_uri.replace("memory://", "artifact://")
        return result.model_copy(update={"canonical_uri": uri, "create_time": 0})
    return result


async def agree(services, method, arguments):
    ours, theirs = [plain(await outcome(getattr(s, method)(**arguments))) for s in services]
    assert ours == theirs, (method, arguments)
    return ours


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
async def test_generated_artifact_operations_give_what_the_in_memory_service_gives(adb, seed):
    rng = random.Random(seed)
    services = ThreaddArtifactService(client=adb), InMemoryArtifactService()
    for _ in range(120):
        folder = {
            "app_name": APP,
            "user_id": rng.choices(["mia", "mia/s", ".."], [20, 2, 1])[0],
            "session_id": rng.choices(["s", "t", None], [4, 1, 1])[0],
        }
        file = folder | {"filename": rng.choices(["a.txt", "user:a.txt", "å/" * 600], [3, 2, 1])[0]}
        version = file | {"version": rng.choice([None, None, 0, 1, -1])}
        saved = {
            "artifact": rng.choice(ARTIFACTS),
            "custom_metadata": rng.choice([None, {"n": None}]),
        }
        operations = [
            ("save_artifact", file | saved),
            ("load_artifact", version),
            ("get_artifact_version", version),
            ("list_artifact_keys", folder),
            ("list_versions", file),
            ("list_artifact_versions", file),
            ("delete_artifact", file),
        ]
        await agree(services, *rng.choices(operations, [8, 8, 2, 2, 1, 2, 1])[0])


async def test_racing_saves_each_get_a_version_and_a_delete_frees_them_all(adb, monkeypatch):
    monkeypatch.setattr(files, "_VERSIONS_PER_DELETE", 4)
    service, file = ThreaddArtifactService(client=adb), MIA | {"filename": "user:a.txt"}
    parts = [types.Part(text=str(n % 3)) for n in range(6)]
    versions = await asyncio.gather(*(service.save_artifact(**file, artifact=p) for p in parts))
    assert sorted(versions) == list(range(6))
    assert [await service.load_artifact(**file, version=n) for n in versions] == parts

    await service.save_artifact(**MIA, filename="user:b.txt", artifact=parts[0])
    await service.delete_artifact(**file)
    assert await service.load_artifact(**MIA, filename="user:b.txt") == parts[0]
    await service.delete_artifact(**MIA, filename="user:b.txt")
    mia = adb.user("mia", app=APP)
    assert await mia.artifacts().all() == await mia.records.scan().all() == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
async def test_generated_memory_operations_keep_what_the_in_memory_service_keeps(adb, seed):
    rng = random.Random(seed)
    services = ThreaddMemoryService(client=adb), InMemoryMemoryService()

    vocabulary = ["BLÅ", "私はPythonを使う", *(f"word{number}" for number in range(20))]

    def words():
        return " ".join(rng.sample(vocabulary, 2))

    def unranked(response):
        return sorted(memory.model_dump_json() for memory in response.memories)

    def some_event():
        ids = {"id": f"e{rng.randrange(30)}", "invocation_id": f"i{rng.randrange(6)}"}
        rewind = EventActions(rewind_before_invocation_id=f"i{rng.randrange(6)}")
        thought = types.Content(parts=[{"text": words(), "thought": True}, {"text": words()}])
        kinds = [event(words(), **ids), Event(content=thought, **ids), Event(**ids)]
        return rng.choices([*kinds, Event(actions=rewind, **ids)], [8, 2, 2, 1])[0]

    found = 0
    for _ in range(60):
        owner = {"app_name": APP, "user_id": rng.choice(["mia", "mia", "mia", "ola"])}
        events, session_id = [some_event() for _ in range(rng.randrange(8))], rng.choice("zst")
        operations = [
            ("add_session_to_memory", {"session": Session(id=session_id, events=events, **owner)}),
            ("add_events_to_memory", owner | {"events": events, "session_id": session_id}),
            ("add_events_to_memory", owner | {"events": events}),
            ("delete_memory", owner | {"memory_id": rng.choice([some_event().id, None])}),
        ]
        await agree(services, *rng.choices(operations, [1, 1, 1, 3])[0])
        query = rng.choice(vocabulary)
        ours, theirs = [unranked(await s.search_memory(**owner, query=query)) for s in services]
        assert ours == theirs or len(ours) == len(theirs) == 10
        found += len(ours)
    assert found > 30


async def test_a_question_finds_a_whole_memory_of_that_user_and_app_only(adb):
    memory, long = ThreaddMemoryService(client=adb), "I bought peanuts " + "and more " * 1000
    await memory.add_events_to_memory(**MIA, events=[event("What did you say?"), event(long)])
    for other in ({"user_id": "ola"}, {"app_name": "zoo"}):
        await memory.add_events_to_memory(**MIA | other, events=[event("I bought a peanut")])
    chat = await adb.create(app=APP, user="mia")
    await chat.append({"role": "user", "content": "I bought a hat, which is not remembered"})
    [found] = (await memory.search_memory(**MIA, query="What did I buy?")).memories
    assert found.content.parts[0].text == long


async def test_the_first_releases_memories_move_from_records_to_threads(adb):
    records, memory = adb.user("mia", app=APP).records, ThreaddMemoryService(client=adb)
    await records.put("adk/memory/index", b'[["s",null],[]]')
    for place, text in enumerate(["Window seat", "Aisle seat"]):
        stored = event(text).model_dump_json(include={"id", "author", "timestamp", "content"})
        await records.put(f"adk/memory/events/{place:08x}/00000000", stored.encode())
    await memory.add_events_to_memory(**MIA, session_id="s", events=[event("Any seat")])
    assert len((await memory.search_memory(**MIA, query="seat")).memories) == 3
    assert [record.key for record in await records.scan().all()] == [b"adk/memory/index"]


async def test_racing_memories_are_all_kept_and_a_deleted_one_leaves_no_text(adb):
    memory, events = ThreaddMemoryService(client=adb), [event(f"secret {n}") for n in range(5)]
    await asyncio.gather(*(memory.add_events_to_memory(**MIA, events=[each]) for each in events))
    await memory.delete_memory(**MIA, memory_id=events[3].id)
    await memory.add_events_to_memory(**MIA, events=events)
    assert len((await memory.search_memory(**MIA, query="secret")).memories) == 4
    [info] = await adb.list().all()
    turns = await (await adb.thread(info.id)).turns().all()
    assert not [turn for turn in turns if b"secret 3" in turn.native]


async def test_artifacts_and_memories_outlive_their_thread_but_not_their_user(adb):
    sessions, artifacts, memory = (
        kind(client=adb)
        for kind in (ThreaddSessionService, ThreaddArtifactService, ThreaddMemoryService)
    )
    key = MIA | {"session_id": "s"}
    session = await sessions.create_session(**key)
    await sessions.append_event(session, event("Window seat"))
    await memory.add_session_to_memory(session)
    await artifacts.save_artifact(**key, filename="user:photo", artifact=types.Part(text="Me"))

    async def kept():
        memories = (await memory.search_memory(**MIA, query="seat")).memories
        return len(memories), await artifacts.load_artifact(**MIA, filename="user:photo")

    await sessions.delete_session(**key)
    assert await adb.list(archived=False).all() == []
    assert await kept() == (1, types.Part(text="Me"))
    await adb.erase("mia")
    assert await kept() == (0, None)


async def test_redacting_a_session_reaches_its_users_memories(adb):
    memory, owner = ThreaddMemoryService(client=adb), {"app_name": APP, "user_id": "mia"}
    await memory.add_events_to_memory(**owner, events=[event("my pin is hunter2")])
    await (await adb.create(app=APP, user="mia")).redact("hunter2")
    [found] = (await memory.search_memory(**owner, query="pin")).memories
    assert found.content.parts[0].text == "my pin is [REDACTED]"
