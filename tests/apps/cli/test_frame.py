"""What holds for every command: options, JSON, endings, locales, and what is imported."""

import os
import re
import signal
from pathlib import Path

import click
import pytest
from support.cli import Cli

from threadd import v1
from threadd.apps.cli import COMMANDS, main
from threadd.apps.cli.commands import ls

NAMES = [name for section in COMMANDS.values() for name in section]


def test_every_command_is_listed_and_has_help(tmp_path):
    cli = Cli(tmp_path / "home")
    listed = cli("--help").out
    for name in NAMES:
        assert f"\n  {name} " in listed
        assert f"Usage: threadd {name}" in cli(name, "-h").out
    assert not re.search(r"\w\.\.\.\n", listed), "a summary is cut short"
    assert not (tmp_path / "home").exists()


def options(command=main):
    """Each option of each command."""
    yield from (each for each in command.params if isinstance(each, click.Option))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from options(command.get_command(context, name))


def test_a_flag_takes_the_same_in_every_command():
    shapes = {}
    for option in options():
        assert option.help, option.opts
        shape = (option.opts, option.secondary_opts, option.is_flag, option.multiple)
        for flag in option.opts:
            assert shapes.setdefault(flag, shape) == shape, flag


def test_the_manual_names_only_flags_that_exist():
    known = {flag for option in options() for flag in (*option.opts, *option.secondary_opts)}
    manual = (Path(__file__).parents[3] / "docs/reference/cli.md").read_text()
    named = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", manual))
    assert named - known == {"--help"}


def test_shared_options_go_before_or_after_the_command(cli, db, daemon, tmp_path):
    db.create("a").state["k"] = 1
    elsewhere = Cli(tmp_path / "home")
    shared = ["--json", "--namespace", db.namespace, "--address", daemon.address]
    for place in range(3):
        args = ["state", "get", "a"]
        args[place:place] = shared
        assert elsewhere(*args).objects == [{"key": "k", "value": 1}]
    assert not (tmp_path / "home").exists()


def test_json_has_the_protos_names_with_defaults_and_numbers(cli, db):
    db.create("idle")
    db.create("a", usage=v1.Usage(input_tokens=2**60 + 1))
    spent, idle = cli("ls", "--json").objects
    absent = {"ttl", "last_turn_at", "lineage", "redacted_up_to"}
    assert idle.keys() == {field.name for field in v1.Thread.DESCRIPTOR.fields} - absent
    assert (idle["turn_count"], idle["archived"], idle["metadata"]) == (0, False, {})
    assert idle["usage"]["output_tokens"] == 0
    assert spent["usage"]["input_tokens"] == 2**60 + 1


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["show", "nope"], 1, "no thread 'nope'"),
        (["frobnicate"], 2, "No such command"),
        (["shwo"], 2, "Did you mean 'show'?"),
        (["list"], 2, "Did you mean 'ls'?"),
        (["ls", "--limit", "-1"], 2, "--limit"),
        (["ls", "--since", "soon"], 2, "'soon' is not a time"),
        (["new", "--meta", "novalue"], 2, "KEY=VALUE"),
        (["new", "--id", ""], 2, "empty"),
        (["ls", "--namespace", ""], 2, "empty"),
        (["new", "--id", "x" * 2000], 1, "limit"),
        (["artifact", "put", "--global", "/no/such/file"], 1, "/no/such/file: No such file"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(cli, args, status, cause):
    result = cli(*args, status=status)
    assert result.out == ""
    (line,) = result.err.splitlines()
    assert line.startswith("error: ")
    assert cause in line


def test_a_bug_shows_its_traceback_only_on_request(cli, monkeypatch):
    monkeypatch.setattr(ls, "print_threads", lambda *_, **__: 1 / 0)
    assert "unexpected ZeroDivisionError" in cli("ls", status=1).err
    with pytest.raises(ZeroDivisionError):
        cli("ls", env={"THREADD_DEBUG": "1"})


@pytest.mark.slow
@pytest.mark.parametrize("args", [["ls"], ["show", "a"], ["--help"]])
def test_a_closed_pipe_ends_it_quietly(cli, db, args):
    db.create("a").append({"role": "user", "content": "line\n" * 50_000})
    reader, writer = os.pipe()
    os.close(reader)
    with cli.started(*args, stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == b""
        assert process.wait() == 0


def test_closed_streams_are_no_failure(cli, db):
    with cli.started("new", "--id", "a", through=["sh", "-c", 'exec "$@" <&- >&-', "-"]) as process:
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert [thread.id for thread in db.list()] == ["a"]


def test_ctrl_c_ends_it_quietly(cli):
    with cli.started("watch") as process:
        assert b"Watching" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
        assert process.returncode == 130


def test_colour_is_for_terminals_without_no_color(cli, db):
    db.create("a", title="Tides")
    assert "\x1b[" in cli.terminal("ls").out
    assert "\x1b" not in cli.terminal("ls", env={"NO_COLOR": "1"}).out
    assert "\x1b" not in cli("ls").out


def test_a_locale_that_is_not_utf8(cli):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    made = cli.piped("new", "--id", "blå", "--title", "发票 🙂", "--json", env=ascii_only)
    assert made.data.isascii()
    assert [(t["id"], t["title"]) for t in made.objects] == [("blå", "发票 🙂")]
    shown = cli.piped("show", "blå", env=ascii_only).out
    assert "\\u53d1\\u7968" in shown
    assert " - bl\\xe5" in shown


def test_an_argument_that_is_no_text_is_refused(cli, db):
    for args in (
        ["new", "--id", "caf\udce9"],
        ["new", "--tag", "caf\udce9"],
        ["state", "get", "\udce9"],
    ):
        assert "UTF-8" in cli(*args, status=2).err
    assert not list(db.list())


def test_a_home_that_is_no_text_is_refused(tmp_path):
    assert "not UTF-8" in Cli(tmp_path / "caf\udce9")("ls", status=1).err
    assert not list(tmp_path.iterdir())


def test_an_absent_daemon_is_named_once(cli, tmp_path):
    error = cli("status", "--address", f"unix:{tmp_path}/absent.sock", status=1).err
    assert error.count("absent.sock") == 1
    assert "No such file" in error


def test_ls_in_a_pipe_loads_neither_rich_nor_the_server(cli, db):
    db.create("发票")
    log = cli.piped("ls", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "threadd.apps.cli.layout" in loaded
    assert not loaded & {"rich", "lmdb", "tantivy", "threadd.daemon"}
