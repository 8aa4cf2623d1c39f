"""Each row of the shared data's README about a fault that users of other tools reported."""

import pytest
from support.coding_logs import context, prompts
from support.importing import all_texts, counts, run_import, texts, threads, turns

from threadd import v1

pytestmark = pytest.mark.slow


@pytest.fixture
def take(db, shared_data):
    """Imports a report's folder, with notices only of what it lacks, and returns the threads."""

    def take(name, lacks=()):
        report = run_import(db, shared_data / "reports" / name)
        assert [notice.cause.split(": ")[-1] for notice in report.notices] == list(lacks)
        assert counts(run_import(db, shared_data / "reports" / name))[:2] == (0, 0)
        return sorted(threads(db).values(), key=lambda thread: thread.id)

    return take


def tokens(db):
    spent = [each.usage for page in db.stream(v1.UsageRequest()) for each in page.spendings]
    return sum(each.input_tokens for each in spent), sum(each.output_tokens for each in spent)


@pytest.mark.parametrize(
    ("name", "spent"), [("codex-fork-usage", (1500, 150)), ("claude-branch-usage", (1050, 105))]
)
def test_a_forks_usage(db, take, name, spent):
    first, second = take(name)
    assert (tokens(db), second.lineage.source_uid) == (spent, first.uid)


def test_claude_rewind(db, take):
    [thread] = take("claude-rewind")
    sent = [
        "Set up the crate table.",
        "Created it.",
        "Keep weight, and add an index.",
        "Index added.",
    ]
    assert context(db, thread.id) == sent
    assert all(db.search(word).all() for word in ("column", "dropped"))


def test_queued_prompt(db, take):
    typed = [text for thread in take("queued-prompt") for text in prompts(db, thread.id)]
    for word in ("quinces", "damsons"):
        assert sum(word in text for text in typed) == len(db.search(word).all()) == 1


def test_codex_compaction(db, take):
    [thread] = take("codex-compaction")
    assert context(db, thread.id) == ["Summary: forty pears.", "Count the plums."]


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("codex-title", "Crate schema rescue"),
        ("slash-command-title", "/fix-issue irrigation timer drifts at midnight"),
    ],
)
def test_titles(take, name, title):
    assert [thread.title for thread in take(name)] == [title]


def test_codex_title_without_the_index(db, shared_data, tmp_path):
    [path] = (shared_data / "reports/codex-title/sessions").iterdir()
    (tmp_path / path.name).write_bytes(path.read_bytes())
    run_import(db, tmp_path)
    assert [thread.title for thread in threads(db).values()] == ["Repair the crate migration."]


def test_codex_tool_search(db, take):
    [thread] = take("codex-tool-search")
    assert context(db, thread.id) == ["Find a weather tool.", "c1", "c1!"]


def test_chatgpt_citations(db, take):
    take("chatgpt-citations")
    link = "([Example](https://example.org/graft))"
    assert texts(db, "cite-1")[1] == f"A survey by Ada Example covers it. {link}"


def test_claude_ai_branches(db, take):
    take("claude-ai-branches")
    assert all_texts(db) == [["q", "first try"], ["q", "regenerated"]]


def test_ore_tree(db, take):
    [thread] = take("ore-tree")
    assert context(db, thread.id) == [*(f"{x}{n}" for n in "1234" for x in "qa"), "c1", "c1!"]
    assert turns(db, thread.id)[-1].parts[0].tool_result.is_error
    assert tokens(db) == (40, 20)


def test_gptme_usage(db, take):
    [thread] = take("gptme-usage")
    assert (tokens(db), thread.usage.output_cost) == ((90, 7), 0.002)


def test_opencode_roles(db, take):
    [thread] = take("opencode-roles", lacks=["usage"])
    roles = [turn.role for turn in turns(db, "ses_1") if turn.role != "event"]
    assert roles[:3] == ["user", "assistant", "tool"]
    assert thread.created_at.ToJsonString().startswith("2026-09-21")
