"""`show` and `context`."""

import base64
import json
import re

import pytest

from threadd import v1

OUTPUT = "\n".join(f"\x1b[32mrow {number}\x1b[0m\r" for number in range(100))
ANSWER = "\n".join(f"step {number} " + "word " * 30 for number in range(30))


@pytest.fixture
def chat(db):
    call = v1.ToolCall(id="c", name="Bash", arguments=json.dumps({"command": "make\nmake test"}))
    event = v1.Turn(role="event", native=v1.Native(format="log", data=b"heartbeat"))
    turns = [
        v1.Turn(role="user", id="ask", parts=[v1.Part(text="Run the tests")]),
        event,
        v1.Turn(role="assistant", parts=[v1.Part(tool_call=call)]),
        v1.Turn(role="tool", parts=[v1.Part(tool_result=v1.ToolResult(call_id="c", text=OUTPUT))]),
        v1.Turn(role="assistant", id="answer", parts=[v1.Part(text=ANSWER)]),
        *[event] * 10,
    ]
    db.create("a")
    db.call(v1.AppendRequest(thread_id="a", turns=turns))


def seqs(result):
    return [int(seq) for seq in re.findall(r"^#(\d+) ", result.out, re.MULTILINE)]


def test_events_are_hidden_and_only_tool_output_is_folded(cli, chat):
    shown = cli("show", "a")
    assert seqs(shown) == [1, 3, 4, 5]
    assert "11 hidden events" in shown.out
    assert "  → Bash\n    command: make\n    make test\n" in shown.out
    assert "  ← Bash  command: make\n    row 0\n" in shown.out
    assert "    row 5\n    … 94 more lines\n" in shown.out
    assert "step 29" in shown.out
    everything = cli("show", "a", "--full", "--events")
    assert seqs(everything) == list(range(1, 16))
    assert "    row 99\n" in everything.out
    assert "heartbeat" in everything.out


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--from 3 --to 4", [3, 4]),
        ("--from answer", [5]),
        ("--to ask", [1]),
        ("--last 2", [4, 5]),
        ("--last 99", [1, 3, 4, 5]),
        ("--last 0", []),
        ("--to 4 --last 1", [4]),
        ("--last 2 --events", [14, 15]),
    ],
)
def test_ranges(cli, chat, flags, wanted):
    assert seqs(cli("show", "a", *flags.split())) == wanted


@pytest.mark.parametrize(
    ("flags", "status"), [("--from 4 --to 3", 2), ("--to 0", 2), ("--from 16", 1), ("--to x", 1)]
)
def test_bad_ranges_print_nothing(cli, chat, flags, status):
    assert cli("show", "a", *flags.split(), status=status).out == ""


def test_json_has_every_turn_whole(cli, chat):
    turns = cli("show", "a", "--json").objects
    assert [turn["seq"] for turn in turns] == list(range(1, 16))
    assert base64.b64decode(turns[1]["native"]["data"]) == b"heartbeat"
    assert turns[3]["parts"][0]["tool_result"]["text"] == OUTPUT


@pytest.mark.slow
def test_a_terminal_gets_wrapped_text_and_a_pager_when_it_is_long(cli, chat):
    pager = {"PAGER": "sed s/^/paged:/"}
    lines = cli.terminal("show", "a", columns=60, env=pager).plain.splitlines()
    assert all(line.startswith("paged:") for line in lines)
    assert max(map(len, lines)) <= len("paged:") + 60
    assert " ".join(lines).count("word") == 900
    assert "paged:" not in cli.terminal("show", "a", "--to", 1, env=pager).out
    assert "paged:" not in cli.terminal("show", "a", "--no-pager", env=pager).out


def test_info(cli, db):
    db.create("a", metadata={"k": "v"}, usage=v1.Usage(output_tokens=1200))
    lines = [line.split(None, 1) for line in cli("show", "a", "--info").lines]
    assert ["metadata", "k=v"] in lines
    assert ["usage", "1,200 output tokens"] in lines


def test_context(cli, db):
    chat = db.create("a")
    roles = ["system", "user", "assistant", "user"]
    chat.append(*({"role": role, "content": f"text {n}"} for n, role in enumerate(roles)))
    result = cli("context", "a", "--format", "anthropic", "--max-turns", 1)
    assert result.objects == [chat.context("anthropic", max_turns=1)]
    assert "Left out turns 2-3." in result.err
    (reply,) = cli("context", "a", "--json").objects
    assert len(json.loads(reply["request"])["messages"]) == 4


def test_context_for_a_prompt_cache(cli, db):
    chat = db.create("a")
    chat.append(*({"role": role, "content": "text"} for role in ["user", "assistant"] * 9))
    asked = "context", "a", "--format", "anthropic", "--max-turns", 15
    assert "--end-with-user" in cli(*asked).err
    result = cli(*asked, "--stable", "--cache", "1h", "--end-with-user")
    options = {"stable": True, "cache": "1h", "end_with_user": True}
    assert result.objects == [chat.context("anthropic", max_turns=15, **options)]
    assert "Left out turns 1-6." in result.err
