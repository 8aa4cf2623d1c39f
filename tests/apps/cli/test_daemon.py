"""`status`, `stop` and completion, none of which starts a daemon."""

import subprocess

import pytest
from support.cli import Cli

from threadd.common.home import Home


def completions(cli, words, shell="bash"):
    asked = {"COMP_WORDS": f"threadd {words}", "COMP_CWORD": str(words.count(" ") + 1)}
    found = cli(env=asked | {"_THREADD_COMPLETE": f"{shell}_complete"})
    return [line.partition(",")[2] for line in found.lines if line]


def test_without_a_daemon_nothing_starts(tmp_path):
    cli = Cli(tmp_path / "home")
    assert "not running" in cli("status", status=1).err
    assert "not running" in cli("stop").err
    assert completions(cli, "show ") == []
    assert not (tmp_path / "home").exists()


def test_a_command_starts_the_daemon_and_stop_waits_for_it(tmp_path):
    cli, home = Cli(tmp_path), Home(tmp_path)
    try:
        cli.piped("append", "a", "hello", "--create")
        (stats,) = cli("status", "--json").objects
        assert (stats["pid"], stats["threads"], stats["turns"]) == (home.running_pid(), 1, 1)
        assert f"pid      {stats['pid']}" in cli("status").lines
        assert "THREADD_HOME" in cli("stop", "--address", f"unix:{tmp_path}/x", status=2).err
        assert home.running_pid() == stats["pid"]
    finally:
        stopped = cli("stop", "--json")
    assert stopped.objects == [{"stopped": True, "pid": stats["pid"]}]
    assert home.running_pid() is None
    cli("status", status=1)


def test_an_address_where_nothing_listens(tmp_path):
    cli, address = Cli(tmp_path / "home"), f"unix:{tmp_path}/none.sock"
    for command in ("status", "ls"):
        assert "none.sock" in cli(command, "--address", address, status=1).err
    assert not (tmp_path / "home").exists()


def test_completion_of_commands_and_threads(cli, db):
    db.create("support:42")
    unsafe = db.create("sup; rm x").info().fingerprint
    assert completions(cli, "sh") == ["show"]
    assert completions(cli, "show sup") == ["support:42"]
    assert completions(cli, "state get ") == [unsafe, "support:42"]
    assert completions(cli, f"rm {unsafe[:6]}") == [unsafe]
    assert completions(cli, "--namespace unused show ") == []


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_scripts(tmp_path, shell):
    script = Cli(tmp_path)("completion", shell).out
    assert f"_THREADD_COMPLETE={shell}_complete" in script
    if shell == "bash":
        subprocess.run(["bash", "-e", "-c", script], check=True)
