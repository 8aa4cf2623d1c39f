"""`resume`: which session it opens, what it writes, and what it never does."""

import json
import shlex
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import claude_agent_sdk
import pytest
from support.cli import Cli
from support.coding_tools import folders

from threadd import v1
from threadd.common import sync

SAMPLES = Path(__file__).parents[2] / "samples"
SESSION = "5e551000-0000-4000-8000-000000000001"
ROLLOUT = "c0de0000-0000-7000-8000-000000000001"
TEXTS = ["Count the bees.", "52,000.", "Now the wasps.", "Twelve."]


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "project").mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def cli(daemon, db, home):
    cli = Cli(daemon.home, db.namespace)
    cli.env |= folders(home)
    return cli


def transcript(cwd, session=SESSION):
    lines = []
    for n, text in enumerate(TEXTS):
        role = ("user", "assistant")[n % 2]
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        if role == "assistant":
            message |= {"id": f"msg_{n}", "model": "m", "usage": {"output_tokens": 10}}
        ids = {
            "uuid": str(uuid.UUID(int=n + 1)),
            "parentUuid": str(uuid.UUID(int=n)) if n else None,
        }
        record = {"type": role, "message": message, **ids, "sessionId": session, "cwd": str(cwd)}
        lines.append(json.dumps(record) + "\n")
    return "".join(lines).encode()


@pytest.fixture
def imported(cli, home):
    cli("import", "-", input=(data := transcript(home / "project")))
    return data


def resume(cli, *arguments):
    [facts] = cli("resume", "--json", *arguments).objects
    return facts


def as_claude_reads(facts):
    messages = claude_agent_sdk.get_session_messages(facts["session_id"], facts["cwd"])
    contents = (each.message["content"] for each in messages)
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


def files_in(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_a_cleaned_session_is_put_back_once_and_byte_for_byte(cli, home, imported):
    facts = resume(cli, SESSION[:8])
    path = Path(facts["written"])
    assert facts["command"] == ["claude", "--resume", SESSION]
    assert files_in(home) == {path: imported}
    assert path.stat().st_mode & 0o077 == 0
    assert as_claude_reads(facts) == TEXTS

    path.write_bytes(newer := imported + b"{}\n")
    printed = cli("resume", SESSION, "--print")
    assert (printed.out, printed.err) == (f"cd {home}/project && claude --resume {SESSION}\n", "")
    assert files_in(home) == {path: newer}


def test_a_rollout_is_found_wherever_codex_keeps_it(cli, home):
    cli("import", SAMPLES / "codex.jsonl")
    path = Path(resume(cli, ROLLOUT)["written"])
    name = f"sessions/2026/04/02/rollout-2026-04-02T08-00-00-{ROLLOUT}.jsonl"
    assert files_in(home) == {home / ".codex" / name: (SAMPLES / "codex.jsonl").read_bytes()}
    (archive := home / ".codex" / "archived_sessions").mkdir()
    path.rename(archive / f"{path.name}.zst")
    facts = resume(cli, ROLLOUT)
    assert (facts["command"], "written" in facts) == (["codex", "resume", ROLLOUT], False)


@pytest.mark.parametrize("fault", ["names another folder", "is damaged"])
def test_a_database_of_codexs_that_cannot_be_followed_is_ignored(cli, home, fault):
    cli("import", SAMPLES / "codex.jsonl")
    (sessions := home / ".codex" / "sessions").mkdir(parents=True)
    with closing(sqlite3.connect(file := home / ".codex" / "state_5.sqlite")) as database:
        statement = "create table threads as select ? id, ? rollout_path"
        database.execute(statement, [ROLLOUT, f"{sessions}/../../.profile"])
    if fault == "is damaged":
        file.write_bytes(b"no database" * 100)
    assert Path(resume(cli, ROLLOUT)["written"]).parent == sessions / "2026/04/02"


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
def test_a_new_session_keeps_the_title(cli, db, home, imported, tool):
    db.thread(SESSION).update(title="The loom")
    facts = resume(cli, SESSION, "--at", 2, "--in", tool)
    cli("import", facts["written"])
    assert db.thread(facts["session_id"]).info().title == "The loom"


def test_an_earlier_turn_starts_a_new_session_and_leaves_no_trace_here(cli, db, home, imported):
    facts = resume(cli, SESSION, "--at", 2)
    assert facts["session_id"] != SESSION
    assert as_claude_reads(facts) == TEXTS[:2]
    assert len(cli("tree", SESSION).rows) == 1
    assert [thread.id for thread in db.list()] == [SESSION]
    scan = v1.ScanRecordsRequest(scope={"namespace": True}, range={"prefix": sync.TOMBSTONES})
    assert not db.call(scan).records

    cli("import", facts["written"])
    assert sum(row["output_tokens"] for row in cli("usage", "--json").objects) == 20
    assert db.thread(facts["session_id"]).info().title == TEXTS[0]


def test_a_history_that_the_tool_lacks_gets_a_new_session(cli, db, imported):
    fork = db.thread(SESSION).fork(at=2)
    assert as_claude_reads(resume(cli, fork.id)) == TEXTS[:2]

    resume(cli, SESSION)
    cli("append", SESSION, "And hornets?")
    assert as_claude_reads(resume(cli, SESSION)) == [*TEXTS, "And hornets?"]


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
def test_a_thread_from_anywhere_goes_on_in_either_tool(cli, db, home, tool):
    cli("import", SAMPLES / "chatgpt.json")
    [source] = [thread for thread in db.list() if thread.message_count == 4]
    assert "give --in claude-code or --in codex" in cli("resume", source.id, status=1).err
    facts = resume(cli, source.id, "--in", tool)
    assert facts["cwd"] == str(home)
    cli("import", facts["written"])
    texts = [
        [turn.text for turn in db.thread(id).turns() if turn.role != "event"]
        for id in (source.id, facts["session_id"])
    ]
    assert texts[1][1:] == texts[0][1:]
    assert texts[0][0] in texts[1][0]


def test_cache_marks_are_left_to_claude_code(cli, db):
    block = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    db.create("a").append({"role": "user", "content": [block]}, format="anthropic")
    facts = resume(cli, "a", "--in", "claude-code")
    assert as_claude_reads(facts) == ["Hello"]
    assert "cache_control" not in Path(facts["written"]).read_text()


@pytest.mark.parametrize("name", ["a b'c $(touch owned); `touch owned`", "-rf", "Zürich"])
def test_a_directory_stays_text_in_the_printed_command(cli, home, name):
    (directory := home / name).mkdir()
    cli("import", "-", input=transcript(directory))
    command = cli("resume", SESSION, "--print").out
    shown = subprocess.check_output(["sh", "-c", f'claude() {{ pwd; echo "$@"; }}; {command}'])
    assert shown.decode().splitlines() == [str(directory), f"--resume {SESSION}"]
    assert not list(home.rglob("owned"))
    assert as_claude_reads(resume(cli, SESSION)) == TEXTS


@pytest.mark.parametrize("name", ["two\nlines", "back\\'slash"])
def test_a_directory_that_a_shell_might_misread_is_not_printed(cli, home, name):
    (directory := home / name).mkdir()
    cli("import", "-", input=transcript(directory))
    assert "cannot be quoted" in cli("resume", SESSION, "--print", status=1).err
    assert not files_in(home)
    assert resume(cli, SESSION)["cwd"] == str(directory)


@pytest.mark.parametrize("id", ["--dangerously-skip-permissions", "../../x", "*", SESSION + "\n"])
def test_an_id_that_is_no_session_id_reaches_neither_command_nor_path(cli, db, home, id):
    db.create(id, tags=["claude-code"])
    db.thread(id).append({"role": "user", "content": "Hello"})
    facts = resume(cli, "--", id)
    assert facts["command"] == ["claude", "--resume", str(uuid.UUID(facts["session_id"]))]
    [path] = files_in(home)
    assert path.relative_to(home / ".claude" / "projects").parts[1:] == (
        f"{facts['session_id']}.jsonl",
    )


def test_a_long_directory_has_the_name_that_claude_code_gives_it(cli, home, imported):
    (directory := home / ("é" * 100) / ("x" * 120)).mkdir(parents=True)
    facts = resume(cli, SESSION, "--cwd", directory)
    assert Path(facts["written"]).parent.name == claude_agent_sdk.project_key_for_directory(
        directory
    )


def test_nothing_at_the_path_is_replaced(cli, home, imported):
    path = Path(resume(cli, SESSION)["written"])
    path.unlink()
    path.symlink_to(home / "elsewhere")
    assert "is in the way" in cli("resume", SESSION, "--print", status=1).err
    assert path.is_symlink()
    assert not files_in(home)


def test_a_missing_directory_is_named(cli, home):
    cli("import", "-", input=transcript(home / "gone"))
    printed = cli("resume", SESSION, "--print")
    assert "is not there" in printed.err
    assert shlex.split(printed.out)[:2] == ["cd", str(home)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--at", 9, "--print"], "9"),
        (["--at", 0, "--print"], "has no message up to turn 0"),
        ([], "`claude` is not on PATH"),
    ],
)
def test_a_failure_writes_nothing(cli, db, home, imported, flags, cause):
    assert cause in cli("resume", SESSION, *flags, env={"PATH": str(home)}, status=1).err
    assert not files_in(home)
    assert len(list(db.list())) == 1


@pytest.mark.slow
def test_the_tool_takes_over_the_process(cli, home, imported):
    for folder, status in ((home, 7), (home / "project", 66)):
        shown = "print(os.getcwd(), os.environ['PWD'], *sys.argv[1:], sep='|')"
        script = f"#!{sys.executable}\nimport os, sys\n{shown}\nsys.exit({status})"
        (folder / "claude").write_text(script)
        (folder / "claude").chmod(0o755)
    done = cli.piped("resume", SESSION, "--", "-p", "a b", env={"PATH": "."}, status=7)
    assert done.lines == [f"{home}/project|{home}/project|--resume|{SESSION}|-p|a b"]


@pytest.mark.parametrize(
    ("tool", "id", "command"),
    [
        ("cursor", SESSION, f"cursor-agent --resume {SESSION}"),
        ("hermes", "20260301_120000_7643a0", "hermes --resume 20260301_120000_7643a0"),
        ("opencode", "ses_1", "opencode --session ses_1"),
    ],
)
def test_a_tool_with_a_database_gets_its_own_sessions_whole(cli, db, home, tool, id, command):
    session = db.create(id, tags=[tool])
    assert cli("resume", id, "--print").out == f"cd {home} && {command}\n"
    assert "cannot write part" in cli("resume", id, "--at", 0, "--print", status=1).err
    for other in (session.fork(), db.create("-" + id, tags=[tool])):
        assert "is not a session of" in cli("resume", "--print", "--", other.id, status=1).err
    assert not files_in(home)


@pytest.mark.parametrize("tool", ["copilot-vscode", "openclaw"])
def test_a_tool_without_a_command_is_named(cli, db, tool):
    db.create(SESSION, tags=[tool]).append({"role": "user", "content": "Hello"})
    assert "has no command to resume a session" in cli("resume", SESSION, status=1).err
    assert as_claude_reads(resume(cli, SESSION, "--in", "claude-code")) == ["Hello"]


def test_what_was_rewound_stays_out_of_a_new_session(cli, db, shared_data):
    cli("import", shared_data / "reports" / "claude-rewind")
    [thread] = db.list()
    texts = as_claude_reads(resume(cli, thread.id, "--at", thread.turn_count))
    assert len(texts) == 4
    assert "Drop the weight column." not in texts
    assert as_claude_reads(resume(cli, thread.id)) == texts


LOGS = ["claude-code", "codex", "copilot-cli", "gemini-cli", "pi"]


def sample_session(cli, db, tool):
    cli("import", SAMPLES / f"{tool}.jsonl")
    return next(thread.id for thread in db.list() if "parent_thread" not in thread.metadata)


@pytest.mark.parametrize("tool", ["claude-code", "gemini-cli", "pi"])
def test_each_directory_gets_a_file_where_the_tool_looks(cli, db, home, tool):
    id = sample_session(cli, db, tool)
    first = Path(resume(cli, id, "--cwd", home)["written"])
    first.write_bytes(newer := first.read_bytes() + b"{}\n")
    second = Path(resume(cli, id, "--cwd", home / "project")["written"])
    assert first.parent != second.parent
    for directory in (home, home / "project"):
        assert resume(cli, id, "--cwd", directory)["session_id"] == id
    assert files_in(home) == {first: newer, second: newer}


@pytest.mark.parametrize("share", [0, pytest.param(0.4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("tool", LOGS)
def test_a_cut_file_is_left_alone_and_a_new_session_is_written(cli, db, home, tool, share):
    id = sample_session(cli, db, tool)
    path = Path(resume(cli, id)["written"])
    assert "written" not in resume(cli, id)
    path.write_bytes(cut := path.read_bytes()[: int(path.stat().st_size * share)])
    done = cli("resume", "--json", id)
    [facts] = done.objects
    assert "lacks some of the thread's messages" in done.err
    assert (path.read_bytes(), facts["session_id"] == id) == (cut, False)

    before = sum(row["output_tokens"] for row in cli("usage", "--json").objects)
    cli("import", facts["written"])
    assert sum(row["output_tokens"] for row in cli("usage", "--json").objects) == before
    old, new = (db.thread(each).context("openai-chat") for each in (id, facts["session_id"]))
    assert new["messages"][-1] == old["messages"][-1]


def test_a_file_without_a_session_id_is_named_as_the_cause(cli, db):
    id = sample_session(cli, db, "cursor")
    assert "has no session id" in cli("resume", id, "--print", status=1).err
