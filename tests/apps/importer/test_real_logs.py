"""Claude Code and Codex write the logs, and Context must be what they sent to a mock model."""

import json
import re

import pytest
from support.coding_logs import context, spent
from support.coding_tools import Desk
from support.importing import counts, run_import, threads
from support.mock_model import INPUT_TOKENS, REPLY, serving

pytestmark = pytest.mark.external

SAID = ("Count the bees.", "Now the wasps.", "And the ants?", REPLY)
CODEX = ("codex", "exec", "--skip-git-repo-check")


@pytest.fixture
def desk(tmp_path):
    with serving() as model:
        yield Desk(tmp_path, model)


def said_in(messages):
    """The conversation, without the tool's own prompts and reminders."""
    return re.findall("|".join(map(re.escape, SAID)), json.dumps(messages))


def check_fork(db, desk, folder, source):
    counts(run_import(db, folder))
    [fork] = (thread for thread in threads(db).values() if thread.id != source)
    sent = said_in(context(db, fork.id))
    assert sent == [*said_in(desk.model.history(SAID[2])), REPLY]
    assert fork.lineage.source_uid == threads(db)[source].uid
    assert spent(db) == {source: 2 * INPUT_TOKENS, fork.id: INPUT_TOKENS}
    return sent


def test_a_codex_fork(db, desk):
    folder = desk.home / ".codex/sessions"
    desk.run(*CODEX, SAID[0])
    [source] = (path.stem[-36:] for path in folder.rglob("*.jsonl"))
    desk.run(*CODEX, "resume", source, SAID[1])
    desk.run(*CODEX, "fork", source, SAID[2])
    assert check_fork(db, desk, folder, source)[::2] == list(SAID[:3])


def test_a_claude_code_fork_after_a_compaction(db, desk):
    folder = desk.home / ".claude/projects"
    desk.run("claude", "-p", SAID[0])
    [source] = (path.stem for path in folder.glob("*/*.jsonl"))
    for prompt in ("/compact", SAID[1]):
        desk.run("claude", "--resume", source, "-p", prompt)
    desk.run("claude", "--resume", source, "--fork-session", "-p", SAID[2])
    assert SAID[0] not in check_fork(db, desk, folder, source)
