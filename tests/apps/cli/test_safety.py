"""Stored text reaches a terminal as text, whichever command prints it."""

import json
import re

import pytest

from threadd import v1

HOSTILE = "needle\x1b]0;owned\x07\x1b[2J\x9b2J\r\u202e[red]:smile:"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def hostile(db):
    text = dict.fromkeys(("title", "summary", "cwd", "model"), HOSTILE)
    chat = db.create(HOSTILE, **text, tags=[HOSTILE], metadata={HOSTILE: HOSTILE})
    parts = [
        v1.Part(text=HOSTILE),
        v1.Part(reasoning=v1.Reasoning(text=HOSTILE)),
        v1.Part(tool_call=v1.ToolCall(id="c", name=HOSTILE, arguments=json.dumps({"a": HOSTILE}))),
        v1.Part(file=v1.Media(url=HOSTILE, name=HOSTILE)),
    ]
    spent = v1.Usage(input_tokens=1)
    turn = v1.Turn(role="assistant", author=HOSTILE, parts=parts, usage=spent)
    db.call(v1.AppendRequest(thread_id=HOSTILE, turns=[turn]))
    chat.state[HOSTILE] = chat.state["plain"] = HOSTILE
    chat.put_artifact(HOSTILE.encode(), name=HOSTILE)
    db.create("other")


COMMANDS = [
    ["ls"],
    ["ls", "--cwds"],
    ["show", HOSTILE],
    ["show", HOSTILE, "--info"],
    ["search", "needle"],
    ["tree", HOSTILE],
    ["diff", HOSTILE, "other"],
    ["context", HOSTILE],
    ["usage", "--by", "model"],
    ["state", "get", HOSTILE],
    ["state", "render", HOSTILE, "{plain}"],
    ["artifact", "ls", HOSTILE],
    ["artifact", "get", HOSTILE, HOSTILE],
]


@pytest.mark.slow
@pytest.mark.parametrize("args", COMMANDS, ids=lambda args: "-".join(args).replace(HOSTILE, "X"))
def test_on_a_terminal(cli, hostile, args):
    shown = cli.terminal(*args, columns=400).plain
    assert not CONTROL.search(shown)
    assert "needle" in shown
    assert "tree" in args or "[red]:smile:" in shown


def test_in_a_pipe_and_as_json(cli, hostile):
    for args in COMMANDS[:-1]:
        assert not CONTROL.search(cli(*args).out), args
        assert not CONTROL.search(cli(*args, "--json").out), args
    assert cli("show", HOSTILE, "--json").objects[0]["parts"][0] == {"text": HOSTILE}


def test_in_errors(cli, hostile):
    for args, status in ((["new", "--id", HOSTILE], 1), (["ls", HOSTILE], 2), ([HOSTILE], 2)):
        message = cli(*args, status=status).err
        assert "needle" in message
        assert not CONTROL.search(message)


def test_stored_colours_and_line_ends_forge_nothing(cli, db):
    db.create("a\tb\nc", title="one\ttwo\nthree \x1b[31mred")
    (row,) = cli("ls").rows
    assert (row[1], row[-1]) == ("a\\tb\\nc", "one two three red")
