"""`recall`, and `search` when it finds nothing."""

import pytest
from support.clients import said

QUESTION = "what did I say about peanuts"


@pytest.fixture(autouse=True)
def threads(db):
    db.create("dinner", user="mia").append(said("I'm allergic to peanuts\x1b]0;x\x07"), said("OK"))
    db.create("farm", user="ola").append(
        said("We grow wheat, barley, oats and also peanuts"), said("OK")
    )


@pytest.mark.parametrize(
    ("args", "ids"),
    [
        ([], ["dinner", "farm"]),
        (["--user", "ola"], ["farm"]),
        (["--exclude-thread", "dinner"], ["farm"]),
        (["--thread", "farm"], ["farm"]),
        (["--limit", "1"], ["dinner"]),
        (["--max-tokens", "30"], ["dinner"]),
        (["--role", "tool"], []),
    ],
)
def test_options(cli, args, ids):
    passages = cli("recall", *QUESTION.split(), "--json", *args).objects
    assert [passage["thread"]["id"] for passage in passages] == ids


def test_a_pipe_gets_the_text_for_a_prompt_and_a_terminal_no_control_code(cli, db):
    assert cli("recall", "wheat").out == db.recall("wheat").all()[0].text + "\n\n"
    shown = cli.terminal("recall", QUESTION)
    assert "allergic to peanuts" in shown.plain
    assert "\x1b]0" not in shown.out
    assert "No passage" in cli("recall", "zeppelin").err


def test_an_empty_search_shows_passages_and_says_so_but_gives_a_script_no_match(cli):
    shown = cli.terminal("search", QUESTION, "--user", "mia").plain
    assert ("allergic" in shown, "wheat" in shown) == (True, False)
    piped = cli("search", QUESTION)
    assert piped.out == cli("search", QUESTION, "--json").out == ""
    assert ("threadd recall" in piped.err, "allergic" in piped.err) == (True, True)
    assert cli("search", "peanuts", "--offset", 2).err == "No thread matches.\n"
