"""The tools' own programs open what `resume` prepares, and send its history to a mock model."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.cli import Cli
from support.coding_tools import Desk, folders
from support.mock_model import REPLY, serving

from threadd import v1

pytestmark = pytest.mark.external

SAMPLES = Path(__file__).parents[2] / "samples"
TOOLS = ["claude-code", "codex"]
FOLDERS = {
    "claude-code": ".claude/projects",
    "codex": ".codex/sessions",
    "copilot-cli": ".copilot/session-state",
    "gemini-cli": ".gemini/tmp",
    "hermes": ".hermes/state.db",
    "opencode": ".local/share/opencode",
    "pi": ".pi/agent/sessions",
}
PROMPT = "Where were we?"


@pytest.fixture
def desk(tmp_path):
    with serving() as model:
        yield Desk(tmp_path, model)


@pytest.fixture
def cli(daemon, db, desk):
    cli = Cli(daemon.home, db.namespace)
    cli.env |= folders(desk.home)
    return cli


def ask(desk, command, prompt, cwd=None):
    """Run a tool's command without its terminal interface."""
    if command[0] == "codex":
        command = ["codex", "exec", "--skip-git-repo-check", *command[1:], prompt]
    elif command[0] == "hermes":
        command = [*command, "chat", "--quiet", "--query", prompt]
    elif command[0] == "opencode":
        command = ["opencode", "run", *command[1:], prompt]
    else:
        command = [*command, "-p", prompt]
    assert REPLY in desk.run(*command, cwd=cwd)


def start(cli, db, desk, tool, *prompts):
    """Have the tool write a session, import it, and return its id."""
    program = tool.split("-")[0]
    if not shutil.which(program, path=desk.env["PATH"]):
        pytest.skip(f"{program} is not installed")
    ask(desk, [program], prompts[0])
    cli("import", desk.home / FOLDERS[tool])
    [thread] = db.list()
    for prompt in prompts[1:]:
        resumed(cli, desk, thread.id, prompt=prompt)
        cli("import", desk.home / FOLDERS[tool])
    return thread.id


def resumed(cli, desk, *arguments, prompt=PROMPT):
    """What the tool sends to the model, as text, once it is resumed."""
    [facts] = cli("resume", "--json", *arguments).objects
    ask(desk, facts["command"], prompt, facts["cwd"])
    return json.dumps(desk.model.history(prompt), ensure_ascii=False)


def assert_in_order(sent, *texts):
    at = 0
    for text in texts:
        assert text in sent[at:], text
        at = sent.index(text, at) + len(text)


@pytest.mark.parametrize("tool", [*TOOLS, "copilot-cli", "gemini-cli", "pi"])
def test_a_cleaned_session_goes_on_as_the_same_thread(cli, db, desk, tool):
    id = start(cli, db, desk, tool, "Count the bees.", "Now the wasps.")
    shutil.rmtree(desk.home / FOLDERS[tool])
    sent = resumed(cli, desk, id[:8])
    assert_in_order(sent, "Count the bees.", REPLY, "Now the wasps.", REPLY, PROMPT)

    cli("import", desk.home / FOLDERS[tool])
    [row] = cli("usage", "--json", "--by", "thread", "--by", "tool").objects
    assert (row["thread"], row["tool"], row["output_tokens"]) == (id, tool, 300)
    assert row["cost" if tool == "pi" else "estimated_cost"] > 0


def test_codexs_session_is_put_back_though_its_database_is_elsewhere(cli, db, desk):
    cli.env["CODEX_SQLITE_HOME"] = desk.env["CODEX_SQLITE_HOME"] = str(desk.home / "databases")
    id = start(cli, db, desk, "codex", "Count the bees.")
    assert list(desk.home.glob("databases/state_*.sqlite"))
    shutil.rmtree(desk.home / FOLDERS["codex"])
    assert_in_order(resumed(cli, desk, id), "Count the bees.", REPLY, PROMPT)


@pytest.mark.parametrize("tool", ["hermes", "opencode"])
def test_a_session_in_a_database_goes_on_there_or_elsewhere(cli, db, desk, tool):
    id = start(cli, db, desk, tool, "Count the bees.")
    assert_in_order(resumed(cli, desk, id), "Count the bees.", REPLY, PROMPT)
    sent = resumed(cli, desk, id, "--in", "codex", prompt="And now?")
    assert_in_order(sent, "Count the bees.", REPLY, "And now?")


def test_gemini_opens_an_old_session_in_a_directory_that_is_new_to_it(cli, db, desk):
    id = start(cli, db, desk, "gemini-cli", "Count the bees.")
    [path] = (desk.home / FOLDERS["gemini-cli"]).rglob("session-*")
    db.thread(id).delete()
    cli("import", "-", input=re.sub(r'"\d{4}(-\d\d-\d\dT)', r'"2024\1', path.read_text()))
    path.unlink()
    (directory := desk.home / "moved").mkdir()
    assert_in_order(resumed(cli, desk, id, "--cwd", directory), "Count the bees.", REPLY, PROMPT)


@pytest.mark.parametrize("source", TOOLS)
@pytest.mark.parametrize("target", TOOLS)
def test_from_an_earlier_turn_in_either_tool(cli, db, desk, source, target):
    id = start(cli, db, desk, source, "Count the bees.", "Now the wasps.")
    first_reply = next(turn.seq for turn in db.thread(id).turns() if turn.text == REPLY)
    [original] = (desk.home / FOLDERS[source]).rglob("*.jsonl")
    before = original.read_bytes()
    sent = resumed(cli, desk, id, "--at", first_reply, "--in", target)
    assert_in_order(sent, "Count the bees.", REPLY, PROMPT)
    assert "wasps" not in sent
    assert ("<permissions instructions>" in sent) == (target == "codex")
    assert original.read_bytes() == before


def test_a_codex_fork_that_points_into_its_source(cli, db, desk):
    source = start(cli, db, desk, "codex", "Count the bees.")
    ask(desk, ["codex", "fork", source], "Now the wasps.")
    ask(desk, ["codex", "resume", source], "Now the hornets.")
    cli("import", folder := desk.home / FOLDERS["codex"])
    [fork] = [thread.id for thread in db.list() if thread.id != source]
    assert "Wrote" not in cli("resume", fork, "--print").err

    next(folder.rglob(f"*{source}*")).unlink()
    for tool in TOOLS:
        sent = resumed(cli, desk, fork, "--in", tool, prompt=f"And in {tool}?")
        assert_in_order(sent, "Count the bees.", REPLY, "Now the wasps.", REPLY)
        assert sent.count("Count the bees.") == 1
        assert "hornets" not in sent


@pytest.mark.parametrize("tool", TOOLS)
def test_a_chatgpt_conversation(cli, db, desk, tool):
    cli("import", SAMPLES / "chatgpt.json")
    [thread] = [thread for thread in db.list() if thread.message_count == 4]
    sent = resumed(cli, desk, thread.id, "--in", tool, "--cwd", desk.project)
    assert_in_order(sent, "Which knot is this?", "nœud plat", "Will it hold?", "under load", PROMPT)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_system_prompt_pictures_files_and_calls_arrive(cli, db, desk, tool):
    cli("import", SAMPLES / "anthropic.json")
    [thread] = db.list()
    pdf = v1.Media(inline=b"%PDF-1.4", media_type="application/pdf", name="chart.pdf")
    unanswered = v1.ToolCall(id="call|2", name="ruler", arguments="{}")
    turns = [
        v1.Turn(role="user", parts=[v1.Part(text="See the chart."), v1.Part(file=pdf)]),
        v1.Turn(role="assistant", parts=[v1.Part(tool_call=unanswered)]),
    ]
    db.call(v1.AppendRequest(thread_id=thread.id, turns=turns))
    # Claude Code names its folder for a directory in a way of its own once the path is long.
    (directory := desk.project / ("🐝" * 50) / ("x" * 120)).mkdir(parents=True)
    sent = resumed(cli, desk, thread.id, "--in", tool, "--cwd", directory)
    start = ("You name colours.", "iVBOR", "Which colour", "swatch", "#008080", "Teal")
    assert_in_order(sent, *start, "See the chart.", "ruler", PROMPT)
    assert len(list((desk.home / FOLDERS[tool]).rglob("*.jsonl"))) == 1


@pytest.mark.parametrize("tool", TOOLS)
def test_a_long_real_session_with_a_compaction(cli, db, desk, shared_data, tool):
    [path] = (shared_data / "claude-code").rglob("258c7280-*.jsonl")
    cli("import", path)
    turns = list(db.thread(path.stem).turns())
    sent = resumed(cli, desk, "258c", "--in", tool, "--cwd", desk.project)
    last = [turn.text for turn in turns if turn.role == "assistant" and turn.text][-1]
    ending = json.dumps(last[:40], ensure_ascii=False)[1:-1]
    assert_in_order(sent, "This session is being continued", ending, PROMPT)


def test_the_command_runs_the_tool(cli, db, desk):
    id = start(cli, db, desk, "claude-code", "Count the bees.")
    done = cli.piped("resume", id, "--", "-p", PROMPT, env=desk.env)
    assert done.lines == [REPLY]
    assert "Count the bees." in json.dumps(desk.model.history(PROMPT))


@pytest.mark.parametrize("tool", ["claude-code", "gemini-cli", "pi"])
def test_a_session_opens_in_another_directory(cli, db, desk, tool):
    id = start(cli, db, desk, tool, "Count the bees.")
    (directory := desk.home / "other").mkdir()
    assert_in_order(resumed(cli, desk, id, "--cwd", directory), "Count the bees.", REPLY, PROMPT)


@pytest.mark.parametrize("tool", ["copilot-cli", "gemini-cli", "pi"])
def test_an_emptied_session_goes_on_under_a_new_id(cli, db, desk, tool):
    id = start(cli, db, desk, tool, "Count the bees.")
    assert "Wrote" not in cli("resume", id, "--print").err
    for path in (desk.home / FOLDERS[tool]).rglob("*.jsonl"):
        path.write_bytes(b"")
    assert_in_order(resumed(cli, desk, id), "Count the bees.", REPLY, PROMPT)
