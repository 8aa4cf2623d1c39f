"""The SDK's client drives the server: over stdio, and in this process where that is quicker."""

import json
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from mcp import Client, StdioServerParameters
from support.cli import COMMAND, Cli
from support.clients import said, texts

import threadd
from threadd import v1
from threadd.apps.mcp import build_server
from threadd.apps.mcp.replies import REPLY_BYTES

READS = {"recall", "search_threads", "list_threads", "read_thread", "read_turn"}
# Each of these takes more room in a reply than in the text.
AWKWARD = '\x01"\\\n語😀'


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, arguments=None, **named):
        result = await self.client.call_tool(tool, arguments or named)
        (content,) = result.content
        assert not result.is_error, content.text
        assert len(content.text.encode()) <= REPLY_BYTES
        return json.loads(content.text)

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def follow(self, reply, link):
        """This reply, and those that its link leads to."""
        found = [reply]
        while link in found[-1]:
            found.append(await self(**found[-1][link]))
        return found


@pytest.fixture
def session(daemon, namespace):
    @asynccontextmanager
    async def start(allow_writes=False, address=daemon.address, user=None):
        async with Client(build_server(address, namespace, allow_writes, user)) as client:
            yield Agent(client)

    return start


@pytest.mark.parametrize(
    ("flags", "writes"), [([], set()), (["--allow-writes"], {"append_turn", "fork_thread"})]
)
@pytest.mark.slow
async def test_recalling_over_stdio(daemon, db, namespace, flags, writes):
    chat = db.create("trip", title="Oslo", user="mia")
    db.create("another's", user="ola").append(said("Cancel my flight"))
    chat.append(*(said("Move my flight" if seq == 20 else f"turn {seq}") for seq in range(1, 41)))
    command = StdioServerParameters(
        command=COMMAND[0],
        args=[*COMMAND[1:], "mcp", "--namespace", namespace, "--user", "mia", *flags],
        env={"THREADD_HOME": str(daemon.home)},
    )
    async with Client(command) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == READS | writes
        assert {name for name, tool in tools.items() if tool.annotations.read_only_hint} == READS
        agent = Agent(client)
        (hit,) = (await agent("search_threads", query="flight"))["threads"]
        assert (hit["id"], hit["title"]) == ("trip", "Oslo")
        assert hit["matches"] == [{"seq": 20, "role": "user", "snippet": "Move my flight"}]
        (passage,) = (await agent("recall", question="What about my flights?"))["passages"]
        assert [turn["seq"] for turn in passage["turns"]] == [19, 20, 21]
        read = await agent("read_thread", thread=hit["thread"], around=20, before=1, after=1)
        assert [turn["text"] for turn in read["turns"]] == ["turn 19", "Move my flight", "turn 21"]
        written = await client.call_tool("append_turn", {"thread": "trip", "text": "noted"})
        assert written.is_error == (not writes)
    assert chat.info().turn_count == 40 + bool(writes)


async def test_one_call_answers_a_question_and_an_empty_search_falls_back_on_it(db, session):
    question = "what did I say about peanuts"
    db.create("now").append(said(question))
    db.create("dinner", tags=["old"]).append(said("I'm allergic to peanuts") | {"name": "Mia"})
    async with session() as agent:
        (passage,) = (await agent("recall", question=question, exclude_thread="now"))["passages"]
        (turn,) = passage["turns"]
        assert (passage["id"], turn["author"]) == ("dinner", "Mia")
        assert (turn["text"], "at" in turn) == ("I'm allergic to peanuts", True)
        instead = await agent("search_threads", query=question, tag="old")
        assert (instead["threads"], instead["passages"]) == ([], [passage])
        assert "recall" in instead["note"]


async def test_long_passages_fit_a_reply_and_lead_to_their_whole_turns(db, session):
    long = f"needle {AWKWARD * 2000}"
    for _ in range(3):
        db.create(title=AWKWARD * 100, summary=AWKWARD * 100).append(*[said(long)] * 3)
    async with session() as agent:
        first, *_ = (await agent("recall", question="needle"))["passages"]
        pieces = await agent.follow(await agent(**first["turns"][0]["whole"]), "rest")
        assert "".join(piece["text"] for piece in pieces) == long


async def test_a_user_confines_every_tool(db, session):
    db.create("mine", user="mia").append(said("my fare"))
    theirs = db.create("theirs", user="ola")
    theirs.append(said("their fare"))
    db.create("nobody's").append(said("a fare"))
    async with session(allow_writes=True, user="mia") as agent:
        finders = {
            "recall": {"question": "fare"},
            "search_threads": {"query": "fare"},
            "list_threads": {},
        }
        for tool, arguments in [*finders.items(), ("search_threads", {"query": "fare cost"})]:
            reply = await agent(tool, arguments)
            assert [one["id"] for one in reply.get("passages") or reply["threads"]] == ["mine"]
        by_name = {
            "search_threads": {"query": "fare"},
            "read_thread": {},
            "read_turn": {"seq": 1},
            "append_turn": {"text": "x"},
            "fork_thread": {},
        }
        tools = (await agent.client.list_tools()).tools
        assert {tool.name for tool in tools} == finders.keys() | by_name.keys()
        for tool, arguments in by_name.items():
            assert await agent(tool, thread="mine", **arguments)
            missing = await agent.error(tool, thread="absent", **arguments)
            for name in ("theirs", theirs.info().fingerprint):
                refused = await agent.error(tool, thread=name, **arguments)
                assert refused == missing.replace("absent", name)
    assert (theirs.info().turn_count, len(db.list(user="mia").all())) == (1, 2)


def test_an_empty_user_is_refused(tmp_path):
    assert "empty" in Cli(tmp_path)("mcp", "--user", "", status=2).err


async def test_earlier_and_later_reach_every_turn_once(db, session):
    db.create("a").append(*(said(str(seq)) for seq in range(1, 61)))
    async with session() as agent:
        middle = await agent("read_thread", thread="a", around=30)
        pages = (await agent.follow(middle, "earlier"))[:0:-1] + await agent.follow(middle, "later")
        assert [int(turn["text"]) for page in pages for turn in page["turns"]] == [*range(1, 61)]
        end = await agent("read_thread", thread="a")
        assert [turn["seq"] for turn in end["turns"]] == [*range(55, 61)]
        assert "later" not in end


async def test_long_turns_are_cut_and_can_be_read_whole(db, session):
    long = "".join(f"{number}{AWKWARD}" for number in range(3000))
    chat = db.create(AWKWARD * 80, title=long[:5000], summary=long[:5000], cwd=AWKWARD * 80)
    chat.append(
        *[threadd.Turn.new(role="user", text=long, author=AWKWARD * 80)] * 30, said("short")
    )
    async with session() as agent:
        read = await agent("read_thread", thread=chat.id, around=16, before=15, after=15)
        assert len(read["turns"]) == 31
        assert all(turn["text"] for turn in read["turns"])
        assert read["turns"][-1].keys() == {"seq", "role", "at", "text"}
        pieces = await agent.follow(read["turns"][0], "rest")
        assert len(pieces) > 2
        assert "".join(piece["text"] for piece in pieces) == long


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "arguments"), [("list_threads", {}), ("search_threads", {"query": "needle"})]
)
@pytest.mark.parametrize("limit", [7, 100])
async def test_more_reaches_every_thread_once(db, session, tool, arguments, limit):
    wordy = {"title": AWKWARD * 100, "summary": AWKWARD * 100, "tags": ["wanted"]}
    db.create("untagged").append(said("needle"))
    for number in range(30):
        db.create(str(number), **wordy).append(said("needle " + "straw " * number))
    async with session() as agent:
        first = await agent(tool, **arguments, tag="wanted", since="2020-01-01", limit=limit)
        pages = await agent.follow(first, "more")
    assert len(pages) > 1
    assert sorted(int(found["id"]) for page in pages for found in page["threads"]) == [*range(30)]


async def test_filters(db, session):
    then = datetime(2024, 1, 1, tzinfo=UTC)
    db.create("null", cwd="/old", created_at=then).append(said("fare"), updated_at=then)
    db.create("[1]", cwd="/new").append(said("fare", "assistant"))
    async with session() as agent:

        async def found(tool, **arguments):
            return [thread["id"] for thread in (await agent(tool, **arguments))["threads"]]

        assert await found("list_threads") == ["[1]", "null"]
        assert await found("list_threads", cwd="/old") == ["null"]
        assert await found("list_threads", contains="[1]") == ["[1]"]
        assert await found("list_threads", before="2025-01-01T00:00:00Z") == ["null"]
        assert await found("search_threads", query="fare", since="2025-01-01") == ["[1]"]
        assert await found("search_threads", query="fare", role="user") == ["null"]
        assert await found("search_threads", query="fare", thread="null") == ["null"]
        assert await found("search_threads", query="absent") == []


async def test_each_kind_of_part_is_told_in_words(db, session):
    call = v1.Part(tool_call={"id": "1", "name": "ls", "arguments": "{}"})
    picture = v1.Part(image={"url": "https://example.com/a", "media_type": "image/png"})
    result = v1.Part(tool_result={"call_id": "1", "text": "denied", "is_error": True})
    db.create("empty")
    db.create("a").append(
        threadd.Turn.new(role="user", text="Look", parts=[picture]),
        threadd.Turn.new(role="assistant", parts=[v1.Part(reasoning={"text": "Hm"}), call]),
        threadd.Turn.new(role="tool", parts=[result]),
        threadd.Turn.new(role="event", parts=[v1.Part(data={"kind": "note", "value": "1"})]),
        threadd.Turn.new(b"<say>Hi</say>", format="home-made", role="user"),
    )
    async with session() as agent:
        assert [turn["text"] for turn in (await agent("read_thread", thread="a"))["turns"]] == [
            "Look\n[image/png]",
            "[reasoning] Hm\n[tool call: ls] {}",
            "[tool error] denied",
            "[note] 1",
            "<say>Hi</say>",
        ]
        assert (await agent("read_thread", thread="empty"))["turns"] == []


async def test_appending_and_forking(db, session):
    chat = db.create("a", title="First")
    chat.append(said("one"), said("two"))
    async with session(allow_writes=True) as agent:
        fork = await agent("fork_thread", thread="a", at=1)
        assert (fork["forked_from"], fork["title"]) == ("a", "First")
        assert await agent("append_turn", thread=fork["thread"], text='{"a": 1}') == {"seq": 2}
        with chat.lock(holder="bot"):
            assert "bot" in await agent.error("append_turn", thread="a", text="late")
    turns = db.thread(fork["id"]).turns().all()
    assert (texts(turns), turns[-1].author) == (["one", '{"a": 1}'], "mcp")
    assert texts(chat.turns()) == ["one", "two"], "ISOLATED"


async def test_errors_tell_the_agent_the_cause(db, session, tmp_path):
    db.create("a").append(said("one"))
    async with session() as agent:
        assert "'absent'" in await agent.error("read_thread", thread="absent")
        assert "the thread has 1" in await agent.error("read_thread", thread="a", around=2)
        assert "3 characters" in await agent.error("read_turn", thread="a", seq=1, offset=4)
        assert "limit" in await agent.error("list_threads", limit=0)
        assert "since" in await agent.error("list_threads", since="last week")
    async with session(address=f"unix:{tmp_path}/down") as agent:
        assert "cannot reach the daemon" in await agent.error("list_threads")


def test_without_the_extra_it_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pip install '.[mcp]'" in Cli(tmp_path)("mcp", status=1).err
