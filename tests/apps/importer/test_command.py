"""`threadd import`."""

import gzip
import shutil
import time

import pytest
from support.cli import Cli
from support.importing import SAMPLE, SESSION, chat, jsonl, texts, threads
from support.tools import at_home


@pytest.fixture
def cli(daemon, db, tmp_path):
    cli = Cli(daemon.home, db.namespace)
    cli.env |= at_home(tmp_path)
    return cli


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_it_ends_with_counts(cli, db):
    path = SAMPLE["openai-chat"]
    planned = cli("import", "--dry-run", path).out
    assert planned == "Would add 2 threads and 7 turns; 0 updated, 0 unchanged, 0 skipped.\n"
    assert threads(db) == {}
    assert cli("import", path).out == planned.replace("Would add", "Added")
    [again] = cli("import", "--json", path).objects
    assert (again["added"], again["unchanged"], again["notices"]) == (0, 2, [])


def test_standard_input(cli, db):
    cli.piped("import", "-", input=gzip.compress(SAMPLE["claude-code"].read_bytes()))
    assert threads(db).keys() == {SESSION}


def test_what_is_skipped_is_named_and_fails(cli, db, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(f"{jsonl([chat('a')])}\x1b[2J\n{jsonl([chat('b')])}")
    done = cli("import", "--json", tmp_path / "absent", path, status=1)
    assert "absent: No such file" in done.err
    assert f"{path}: line 2: not valid JSON" in done.err
    assert "\x1b" not in done.err
    assert [notice["line"] for notice in done.objects[0]["notices"]] == [0, 2]
    assert len(threads(db)) == 2


def test_a_line_that_is_being_written_waits_for_the_next_import(cli, db, tmp_path):
    data = SAMPLE["claude-code"].read_bytes()
    path = tmp_path / "session.jsonl"
    for length, line in ((20, 1), (-9, 10)):
        path.write_bytes(data[:length])
        assert f"line {line}: the line is still being written" in cli("import", path).err
    path.write_bytes(data)
    assert "1 turn; 1 updated" in cli("import", path).out
    assert threads(db)[SESSION].title == "Shuttle jam"


def test_an_unknown_role_is_noted_once(cli, tmp_path):
    odd = {"messages": [{"role": "Customer", "content": "Hi"}]}
    (path := tmp_path / "a.jsonl").write_text(jsonl([chat("a"), odd, odd]))
    [warning] = cli("import", path).err.splitlines()
    assert "line 2: messages with an unknown role" in warning


def test_an_event_of_cursor_is_not_taken_for_an_unknown_role(cli):
    assert "unknown role" not in cli("import", SAMPLE["cursor"]).err


def test_nothing_to_import_is_a_failure(cli, tmp_path):
    assert "no file is in a known format" in cli("import", tmp_path, status=1).err
    (path := tmp_path / "notes.txt").write_text("a list")
    assert "claude-code, codex" in cli("import", path, status=1).err


@pytest.mark.parametrize("args", [["--format", "csv", "a"], ["--follow", "-"]])
def test_wrong_calls(cli, args):
    assert args[0] in cli("import", *args, status=2).err


def test_without_a_path_it_offers_what_it_finds(cli, db, tmp_path):
    assert "Found no history" in cli("import").err
    for format, folder in (
        ("claude-code", ".claude/projects/p"),
        ("codex", ".codex/sessions/2026"),
    ):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(SAMPLE[format], tmp_path / folder)
    listed = cli("import")
    assert [line.split(":")[0] for line in listed.lines] == ["Claude Code", "Codex"]
    assert "--yes" in listed.err
    cli.terminal("import", typed="n\n")
    assert threads(db) == {}
    assert "Added 2 threads" in cli.terminal("import", typed="y\n").plain
    assert "2 unchanged" in cli("import", "--yes").out


@pytest.mark.slow
def test_follow_takes_growth_and_new_files_and_waits_for_a_lease(cli, db, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(jsonl([chat("a", id="t")]) + "broken\n")
    with cli.started("import", "--follow", "--json", tmp_path) as process:
        assert b"line 2" in process.stderr.readline()
        assert b"Following" in process.stderr.readline()
        with db.thread("t").lock():
            with path.open("a") as file:
                file.write(jsonl([chat("a", "b", id="t")]))
            assert b"lease" in process.stderr.readline()
        wait_until(lambda: texts(db, "t") == ["a", "b"])
        shutil.copy(SAMPLE["claude-code"], tmp_path / "new")
        (tmp_path / "new").rename(tmp_path / "new.jsonl")
        wait_until(lambda: SESSION in threads(db))
        process.terminate()
        out, err = process.communicate()
    assert b"line 2" not in err
    assert (process.returncode, b'"skipped":2' in out) == (1, True)
