"""The tools' own programs write their histories, with a mock as their model, and sync follows."""

import json
import shutil

import pytest
from support.clients import wait_until
from support.coding_tools import Desk
from support.following import settled
from support.mock_model import INPUT_TOKENS, OUTPUT_TOKENS, REPLY, serving

pytestmark = pytest.mark.external

# How each tool takes a prompt without its terminal interface, and the flag to go on with a session.
COMMANDS = {
    "copilot-cli": (["copilot", "-p"], "--continue"),
    "gemini-cli": (["gemini", "-p"], "--resume=latest"),
    "hermes": (["hermes", "chat", "-q"], "--continue"),
    "opencode": (["opencode", "run"], "--continue"),
    "pi": (["pi", "--model", "anthropic/claude-sonnet-4-5", "-p"], "--continue"),
}


@pytest.fixture
def desk(user):
    with serving() as model:
        yield Desk(user, model)


def test_a_days_work(cli, db, desk):
    """Sync, a tool writes, and the session is found, priced and resumed."""
    (desk.home / ".claude" / "projects").mkdir(parents=True)
    cli("sync", "add")
    desk.run("claude", "-p", "Count the bees.")

    wait_until(lambda: cli("search", "--json", "bees mock").objects)
    [hit] = cli("search", "--json", "bees mock").objects
    id = hit["thread"]["id"]
    assert (hit["thread"]["tags"], hit["thread"]["cwd"]) == (["claude-code"], str(desk.project))

    [row] = cli("usage", "--json", "--by", "tool").objects
    assert (row["tool"], row["output_tokens"]) == ("claude-code", OUTPUT_TOKENS)
    assert row["estimated_cost"] > 0

    done = cli.piped("resume", id[:8], "--", "-p", "Now the wasps.", env=desk.env)
    assert done.lines == [REPLY]
    assert "Count the bees." in json.dumps(desk.model.history("Now the wasps."))
    wait_until(lambda: db.thread(id).info().usage.output_tokens == 2 * OUTPUT_TOKENS)
    assert ([thread.id for thread in db.list()], settled(cli)[0]["failures"]) == ([id], [])


@pytest.mark.parametrize("tool", COMMANDS)
def test_a_session_that_is_continued_stays_one_thread(cli, db, desk, tool):
    command, go_on = COMMANDS[tool]
    if not shutil.which(command[0], path=desk.env["PATH"]):
        pytest.skip(f"{command[0]} is not installed")
    desk.run(*command, "Bees?")
    cli("sync", "add")
    settled(cli)
    desk.run(*command, "Wasps?", go_on)

    def exchanges():
        found = [db.thread(thread.id).context("openai-chat")["messages"] for thread in db.list()]
        return [[m["content"] for m in each if m["role"] != "system"] for each in found]

    wait_until(lambda: any("Wasps?" in each[:-1] for each in exchanges()))
    assert exchanges() == [["Bees?", REPLY, "Wasps?", REPLY]]
    assert [each["failures"] for each in settled(cli)] == [[]]
    [thread] = db.list()
    assert (list(thread.tags), thread.cwd) == ([tool], str(desk.project))
    spent = (thread.usage.input_tokens, thread.usage.output_tokens)
    assert spent == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
