"""`state`."""

import pytest


@pytest.fixture
def chat(db):
    return db.create("a", app="shop", user="ann")


def test_each_scope_has_its_own(cli, db, chat):
    scopes = [[chat.info().fingerprint], ["--app=shop", "--user=ann"], ["--app=shop"], ["--global"]]
    for number, scope in enumerate(scopes):
        cli("state", "set", *scope, "k", -number - 1)
    assert [cli("state", "get", *scope, "k").out for scope in scopes] == [
        "-1\n",
        "-2\n",
        "-3\n",
        "-4\n",
    ]
    assert cli("state", "get", "a").rows == [["app:k", "-3"], ["k", "-1"], ["user:k", "-2"]]
    cli("state", "rm", "a", "k", "user:k")
    assert (dict(chat.state), dict(db.state)) == ({"app:k": -3}, {"k": -4})
    assert "'k' is not set" in cli("state", "get", "a", "k", status=1).err


def test_numbers_keep_every_digit(cli, chat):
    cli("state", "set", "a", "k", "-", input="[\r\n 9007199254740993,\n 1.10, 1e400, null]\n")
    exact = "[9007199254740993,1.10,1e400,null]"
    assert cli("state", "get", "a", "k").out == f"{exact}\n", "EXACT"
    assert cli("state", "get", "a", "--json").out == f'{{"key":"k","value":{exact}}}\n'


@pytest.mark.parametrize("value", ["nb", "NaN", ""])
def test_what_is_not_json_needs_text(cli, chat, value):
    assert "--text" in cli("state", "set", "a", "k", value, status=1).err
    cli("state", "set", "a", "k", value, "--text")
    assert chat.state["k"] == value


def test_compare_and_set(cli, chat):
    cli("state", "set", "a", "k", 1, "--if-unset")
    cli("state", "set", "a", "k", 2, "--if-unset", status=1)
    cli("state", "set", "a", "k", 3, "--if", 2, status=1)
    cli("state", "set", "a", "k", 4, "--if", 1)
    assert chat.state["k"] == 4


def test_render(cli, chat):
    chat.state["user:name"] = "Ann"
    assert cli("state", "render", "a", input="Hi {user:name}{none?}\n").out == "Hi Ann\n"
    assert "none" in cli("state", "render", "a", "{none}", status=1).err


@pytest.mark.parametrize(
    "args", ["get", "set a k", "set --global a k 1", "rm a", "get --global --app x"]
)
def test_wrong_calls(cli, chat, args):
    cli("state", *args.split(), status=2)
    assert not dict(chat.state)
