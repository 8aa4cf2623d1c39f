"""`watch`."""

import json

import pytest
from support.cli import Cli

from threadd import v1


def read_until(process, ending):
    """Blocks until the output has come, so it shows that nothing waits in a buffer."""
    data = b""
    while ending.encode() not in data:
        chunk = process.stdout.read1()
        assert chunk, data
        data += chunk
    return data.decode()


def test_drafts_grow_live_and_are_not_repeated(cli, db):
    chat = db.create("a")
    chat.append({"role": "user", "content": "old"}, {"role": "user", "content": "Hello?"})
    with cli.started("watch", chat.info().fingerprint, "--last", 1) as process:
        assert b"Watching a" in process.stderr.readline()
        with chat.draft(author="bot") as draft:
            draft.text("Good \x1b")
            seen = read_until(process, "Good ")
            draft.publish(v1.Delta(data=v1.Data(kind="progress", value="1")))
            draft.text("[2Jday")
            seen += read_until(process, "day")
            chat.append({"role": "assistant", "content": "Good \x1b[2Jday"})
        seen += read_until(process, "(as drafted above)")
        with chat.draft() as draft:
            draft.tool_call("c", "lookup", '{"q"')
            seen += read_until(process, '→ lookup {"q"')
        seen += read_until(process, "draft abandoned")
        chat.delete()
        seen += process.stdout.read().decode()
        assert process.wait() == 0
    assert "old" not in seen
    assert "Hello?\n\nbot is writing\n  Good \\x1b[2Jday\n#3 assistant" in seen
    assert seen.endswith("· deleted\n")


def test_all_threads_get_a_line_for_each_change(cli, db):
    with cli.started("watch") as process:
        process.stderr.readline()
        chat = db.create("a")
        chat.append({"role": "user", "content": "two\nlines"})
        seen = read_until(process, "lines")
        chat.state["k"] = 1
        chat.lock(holder="bot").release()
        chat.truncate(keep=0)
        chat.update(summary="S")
        chat.delete()
        seen += read_until(process, "deleted\n")
    assert [line.split("\t")[1:] for line in seen.splitlines()] == [
        ["a", change]
        for change in (
            "created",
            "#1 user: two lines",
            "changed state k",
            "lease acquired: bot",
            "lease released: bot",
            "removed turn 1",
            "changed summary",
            "deleted",
        )
    ]


@pytest.mark.slow
def test_json_replays_from_a_cursor_and_outlives_a_restart(own_daemon):
    with own_daemon.connect() as db:
        chat = db.create("a")
        cursor = chat.turns().cursor
        chat.append({"role": "user", "content": "one"})
        with Cli(own_daemon.home).started("watch", "a", "--json", "--cursor", cursor) as process:
            events = [json.loads(process.stdout.readline())]
            own_daemon.restart()
            chat.append({"role": "user", "content": "two"})
            events.append(json.loads(process.stdout.readline()))
    assert [event["appended"]["turns"][0]["seq"] for event in events] == [1, 2], "GAPLESS"
