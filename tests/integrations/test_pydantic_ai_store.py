"""The conversation store, held to the library's own in-memory one, and beside other programs."""

import random
from dataclasses import replace

import pytest
from pydantic_ai import Conversation
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from support.importing import run_import
from support.pydantic_agents import QUESTION, harbour, scripted
from support.requests import context, outline, write
from support.turns import native

import threadd
from threadd.integrations.pydantic_ai import ThreaddConversationStore


@pytest.fixture
def store(adb):
    return ThreaddConversationStore(client=adb, app="desk")


async def talk(store, *texts, id="c", **options):
    """Save a run for each text, in which the model says the same."""
    for text in texts:
        conversation = await store.load(id) or Conversation(conversation_id=id)
        await store.save(await scripted(text).run(text, conversation=conversation), **options)
    return await store.load(id)


def said(conversation):
    return [part.content for message in conversation.messages for part in message.parts]


async def test_what_is_loaded_equals_what_was_saved(db, store):
    agent = harbour("Done.")
    paused = await agent.run(QUESTION, conversation_id="c")
    entries = await store.save(paused, scope="ada")
    assert await store.save(paused) == []

    loaded = await store.load("c")
    assert loaded == paused.conversation
    assert loaded.deferred_tool_requests.approvals[0].tool_name == "book"
    dump = ConversationTypeAdapter.dump_json
    assert dump(loaded) == dump(paused.conversation)
    assert await store.load_entries("c") == entries
    assert await store.load_entries("c", limit=3) == entries[-3:]
    assert await store.read_history(entries[2].id) == entries[:3]

    results = loaded.deferred_tool_requests.build_results(approve_all=True)
    done = await agent.run(conversation=loaded, deferred_tool_results=results)
    await store.save(done)
    assert await store.load("c") == done.conversation

    info, turns = db.thread("c").info(), db.thread("c").turns().all()
    assert (info.user, info.app, info.tags, info.turn_count) == ("ada", "desk", ["pydantic-ai"], 10)
    assert [turn.created_at for turn in turns] == [m.timestamp for m in done.all_messages()]
    assert {turn.model for turn in turns if turn.role == "assistant"} == {"scripted"}
    usage = info.usage
    assert usage.input_tokens + usage.cache_read_tokens == done.usage.input_tokens == 500
    assert (usage.output_tokens, usage.output_cost) == (35, 1.25)


async def test_of_two_saves_from_one_load_the_second_is_refused(store):
    loaded = await talk(store, "a")
    first, second = [await scripted(text).run(text, conversation=loaded) for text in "bc"]
    await store.save(first)
    for late in (second, Conversation(conversation_id="c")):
        with pytest.raises(ConversationConflict):
            await store.save(late)
    assert said(await store.load("c")) == list("aabb")


async def test_an_edited_history_loses_nothing_and_is_paid_for_once(db, store):
    loaded = await talk(store, "a", "b")
    edited = [ModelRequest([UserPromptPart("z")]), *loaded.messages[1:]]
    await store.save(replace(loaded, messages=edited))
    assert (await store.load("c")).messages == edited
    chat = db.thread("c")
    assert "".join(turn.text for turn in chat.turns()) == "aabbzabb"
    assert [message["content"] for message in context(chat)["messages"]] == list("zabb")
    assert chat.info().usage.output_tokens == 14


def exchange(number, is_first):
    prompt = [SystemPromptPart("Be brief.")] * is_first
    return [
        ModelRequest([*prompt, UserPromptPart(f"q{number}")]),
        ModelResponse([ToolCallPart("tide", {}, f"c{number}")]),
        ModelRequest([ToolReturnPart("tide", f"r{number}", f"c{number}")]),
        ModelResponse([TextPart(f"a{number}")]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
async def test_branches_and_forks_are_as_in_the_librarys_own_store(db, store, seed):
    stores, chance, ids = (InMemoryConversationStore(), store), random.Random(seed), ["c"]
    for each in stores:
        await each.save(Conversation(conversation_id="c"))
    for step in range(25):
        id, action = chance.choice(ids), chance.choice(["say", "say", "branch", "return", "fork"])
        model = await stores[0].load(id)
        length, tips = len(model.messages), (await stores[0].read_record(id)).branches
        at, tip = chance.randint(0, length), chance.randrange(len(tips) or 1)
        more = exchange(step, not length)[length % 4 :][: chance.randint(1, 4)]
        if length % 4 == 2:  # The call is an earlier exchange's.
            call_id = model.messages[-1].parts[0].tool_call_id
            more[0] = ModelRequest([ToolReturnPart("tide", f"r{step}", call_id)])
        for each in stores:
            loaded, record = await each.load(id), await each.read_record(id)
            if action == "say":
                loaded.messages += more
                await each.save(loaded)
            elif action == "fork":
                await each.fork(id, at=at, new_conversation_id=f"f{step}")
            else:
                to = (
                    {"from_entry": record.branches[tip]}
                    if action == "return" and tips
                    else {"at": at}
                )
                await each.branch(id, expected_revision=loaded.revision, **to)
        ids += [id := f"f{step}"] if action == "fork" else []

        theirs, ours = [(await each.load(id)).messages for each in stores]
        assert ours == theirs, step
        assert (await store.load(id, limit=2)).messages == theirs[-2:]
        dumped = ConversationTypeAdapter.dump_python(Conversation(messages=theirs), mode="json")
        alone, _ = write("openai-chat", *(native("pydantic-ai", m) for m in dumped["messages"]))
        if theirs:
            sent = context(db.thread(id)).exact
            assert outline("openai-chat", sent) == outline("openai-chat", alone), step


@pytest.mark.slow
async def test_a_fork_shares_its_turns_and_outlives_its_source(db, store):
    await talk(store, "a", "b", scope="ada")
    await store.update("c", title="Tides")
    fork = await store.fork("c", at=2, new_conversation_id="f", scope="bob", source_scope="ada")
    await store.delete("c")
    await store.save(await scripted("z").run("z", conversation=fork))
    assert (await store.load("c"), said(await store.load("f"))) == (None, list("aazz"))
    info, record = db.thread("f").info(), await store.read_record("f")
    assert (info.lineage.source_id, info.lineage.at, info.usage.output_tokens) == ("c", 2, 7)
    assert (record.scope, record.title, record.forked_from) == ("bob", None, "c")


@pytest.mark.slow
async def test_scopes_titles_and_lists(db, adb, store):
    loaded = await talk(store, "a", scope="ada")
    await talk(store, "b", id="d", scope="bob")
    await talk(ThreaddConversationStore(client=adb, app="other"), "c", id="e")
    assert await store.load("c", scope="bob") is None
    assert await store.load(db.thread("c").info().fingerprint) is None

    await store.update("c", title="Tides", metadata={"pinned": True}, expected_title=None)
    with pytest.raises(ConversationConflict):
        await store.update("c", title="Other", expected_title=None)
    assert [r.conversation_id for r in await store.list_conversations()] == ["d", "c"]
    await store.save(await scripted("z").run("z", conversation=loaded))
    [record] = await store.list_conversations(limit=1)
    assert (record.title, record.metadata) == (db.thread("c").info().title, {"pinned": True})
    assert [r.conversation_id for r in await store.list_conversations(scope="bob")] == ["d"]
    assert await store.list_conversations(limit=0) == []

    db.erase(user="ada", app="desk")
    with pytest.raises(UserError, match="not in the store"):
        await store.update("c", title="Gone")
    with pytest.raises(threadd.InvalidInput, match="scope cannot be empty"):
        await talk(store, "a", id="g", scope="")


@pytest.mark.slow
async def test_other_programs_may_append_summarize_truncate_and_fork(db, store):
    stale = await talk(store, "a", "b")
    chat = db.thread("c")
    chat.append({"role": "assistant", "content": "A person here."}, threadd.Turn.new(role="event"))
    with pytest.raises(ConversationConflict):
        await store.save(await scripted("x").run("x", conversation=stale))
    chat.append(threadd.Turn.new(role="user", text="So far: a.", replaces=(1, 2)))
    loaded = await talk(store, "c")
    assert said(loaded) == ["So far: a.", "b", "b", "A person here.", "c", "c"]

    await store.branch("c", at=3, expected_revision=loaded.revision)
    assert said(await store.load("c")) == ["So far: a.", "b", "b"]
    assert [message["content"] for message in context(chat)["messages"]] == ["So far: a.", "b", "b"]
    assert said(await store.fork("c", at=1)) == ["So far: a."]

    chat.truncate(keep=2)
    assert (await store.read_record("c")).branches == []
    assert said(await talk(store, "d", id=chat.fork().id)) == list("aadd")


async def test_a_thread_that_another_program_made_is_adopted(db, adb):
    store = ThreaddConversationStore(client=adb, app="desk", ttl=3600)
    db.create("c", app="chat", tags=["vip"])
    await talk(store, "a")
    info = db.thread("c").info()
    assert (info.app, info.tags, info.ttl.total_seconds()) == ("chat", ["vip", "pydantic-ai"], 3600)


@pytest.mark.slow
async def test_an_imported_conversation_goes_on(store, db, tmp_path):
    agent = scripted([ToolCallPart("tide", {"port": "Newlyn"}, "a")], "At 06:12.")
    result = await agent.run("When?", conversation_id="c")
    (tmp_path / "c.json").write_bytes(ConversationTypeAdapter.dump_json(result.conversation))
    assert run_import(db, tmp_path / "c.json").notices == []
    loaded = await store.load("c")
    assert ModelMessagesTypeAdapter.dump_json(loaded.messages) == result.all_messages_json()
    [record] = await ThreaddConversationStore(client=db).list_conversations()
    assert record.conversation_id == "c"
    assert (await talk(store, "z")).messages[-1].text == "z"


@pytest.mark.slow
async def test_what_was_redacted_still_loads(db, store):
    await store.save(await harbour().run(QUESTION, conversation_id="c"))
    chat = db.thread("c")
    for text in ("harbour", "request", "call", str(chat.info().created_at.year)):
        chat.redact(text)
    loaded = await store.load("c")
    thought = loaded.messages[1].parts[0]
    assert (thought.content, thought.signature) == ("Ponder the [REDACTED].", None)
    assert loaded.deferred_tool_requests.approvals[0].args == {"berth": 7}

    for seq in range(1, 9):
        chat.redact(turn=seq)
    dumped = ConversationTypeAdapter.dump_json(await store.load("c")).decode()
    for content in (
        "Newlyn",
        "metres",
        "Atlantis",
        "sailor",
        "brief",
        "iVBOR",
        "aGlkZGVu",
        "At 06",
    ):
        assert content not in dumped
    assert chat.info().usage.output_tokens == 28
