"""The start of an id as a thread's name."""

import pytest

SESSION = "258c7280-0000-4000-8000-000000000001"


@pytest.fixture
def chat(db):
    chat = db.create("support:42", state={"seat": "4A"})
    chat.append({"role": "user", "content": "Move my flight"})
    return chat


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("show sup", "Move my flight"),
        ("context sup", "Move my flight"),
        ("export sup", "Move my flight"),
        ("search flight --thread sup", "support:42"),
        ("tree sup", "support:42"),
        ("diff sup support:4", ""),
        ("state get sup seat", "4A"),
        ("state render sup {seat}", "4A"),
        ("artifact ls sup", ""),
        ("fork sup --id copy", "copy"),
    ],
)
def test_a_command_that_reads_takes_a_prefix(cli, chat, command, shown):
    done = cli(*command.split())
    assert shown in done.out
    assert "'sup' stands for 'support:42'" in done.err


@pytest.mark.parametrize(
    "command",
    ["rm {}", "append {} hi", "enqueue {} hi", "edit {} --title x", "state rm {} seat"],
)
def test_a_command_that_writes_needs_a_chosen_id_whole(cli, chat, command):
    before = chat.info().version
    assert "there is no thread" in cli(*command.format("support:4").split(), status=1).err
    assert chat.info().version == before


def test_a_uuid_can_be_shortened_for_a_write_but_not_to_create_or_delete(cli, db):
    db.create(SESSION)
    db.create("20260301-b")
    cli("edit", SESSION[:8], "--title", "Bees")
    cli("append", SESSION[:13], "hello")
    cli("append", SESSION[:7], "hello", status=1)
    cli("append", "20260301", "hello", status=1)
    cli("rm", SESSION[:-1], status=1)
    cli("append", "--create", SESSION[:8], "hello")
    assert db.thread(SESSION).info().title == "Bees"
    counts = {thread.id: thread.turn_count for thread in db.list()}
    assert counts == {SESSION: 1, SESSION[:8]: 1, "20260301-b": 0}


def test_an_id_or_a_fingerprint_wins_and_a_shared_prefix_is_refused(cli, db, chat):
    db.create("support:421")
    db.create(chat.info().fingerprint + "0", title="Only in the support: title")
    for name in ("support:42", chat.info().fingerprint):
        assert "Move my flight" in cli("show", name).out
    error = cli("show", "support:", status=1).err
    assert "2 ids start with it: 'support:42', 'support:421'" in error
    assert "there is no thread 'port'" in cli("show", "port", status=1).err


def test_a_session_is_not_confused_with_its_subagents_and_branches(cli, db):
    for suffix in ("", "/subagents/agent-a1", "~0123456789"):
        db.create(SESSION + suffix)
    assert f"stands for '{SESSION}'" in cli("show", "258c").err
    assert "agent-a1" in cli("show", SESSION + "/").err
