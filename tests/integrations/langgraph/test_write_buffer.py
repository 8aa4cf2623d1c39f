"""A task's writes wait for the next checkpoint, here without a time limit."""

import asyncio

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from support.graphs import CHAT

import threadd
from threadd.integrations.langgraph import ThreaddSaver, _write_buffer

MESSAGES = [HumanMessage("a", id="a")]


@pytest.fixture
def saver(adb, monkeypatch):
    monkeypatch.setattr(_write_buffer, "_WAIT_SECONDS", 3600)
    return ThreaddSaver(client=adb)


async def put(saver, config, messages):
    checkpoint = {**empty_checkpoint(), "channel_values": {"messages": messages}}
    return await saver.aput(config, checkpoint, {}, {})


async def waiting_writes(saver):
    config = await put(saver, CHAT, [])
    writing = asyncio.create_task(saver.aput_writes(config, [("messages", MESSAGES)], "task"))
    await asyncio.sleep(0)
    return config, writing


def pending(db, config):
    return ThreaddSaver(client=db).get_tuple(config).pending_writes


async def test_writes_go_in_the_next_checkpoints_commit(db, saver):
    config, writing = await waiting_writes(saver)
    assert not writing.done(), "DURABLE"
    await put(saver, config, MESSAGES)
    await writing
    assert pending(db, config) == [("task", "messages", MESSAGES)]
    write, parent, child = db.thread("chat").records.scan("lg/c")
    assert parent.version != write.version == child.version


async def test_writes_go_alone_if_that_checkpoint_fails(db, saver):
    config, writing = await waiting_writes(saver)
    db.call(threadd.v1.LockRequest(thread_id="chat"))
    with pytest.raises(threadd.Locked):
        await put(saver, config, MESSAGES)
    await writing
    assert pending(db, config) == [("task", "messages", MESSAGES)]


async def test_writes_that_hold_up_the_next_checkpoint_do_not_wait(db, saver):
    metadata = {"counters_since_delta_snapshot": {"messages": (1, 1)}}
    config = await saver.aput(CHAT, empty_checkpoint(), metadata, {})
    for channel in ("messages", "__interrupt__"):
        await saver.aput_writes(config, [(channel, 1)], "task")
    assert len(pending(db, config)) == 2
