"""Settings as THREADD_* variables."""

import re
from pathlib import Path

import pytest
from support.cli import Cli

import threadd
from threadd.apps.cli.commands.serve import serve
from threadd.common import config
from threadd.testing import Daemon


@pytest.fixture
def settings_of(tmp_path, monkeypatch):
    """The settings that `serve` would run with, given these flags and variables."""

    def run(*flags, status=0, **variables):
        ran, cli = [], Cli(tmp_path)
        monkeypatch.setattr("threadd.daemon.server.logs.start", lambda: None)
        monkeypatch.setattr("threadd.daemon.server.lifecycle.run", lambda _, s, **__: ran.append(s))
        cli.env |= {f"THREADD_{name}": value for name, value in variables.items()}
        result = cli("serve", *flags, status=status)
        return ran[0] if ran else result.err

    return run


def test_a_flag_wins_over_a_variable_and_that_over_the_file(settings_of, tmp_path):
    (tmp_path / "config.toml").write_text("max_calls = 1\nmax_json_depth = 1\nmax_inbox_turns = 1")
    found = settings_of("--max-calls=3", MAX_CALLS="2", MAX_JSON_DEPTH="2\r", MAX_INBOX_TURNS="")
    assert (found.max_calls, found.limits.max_json_depth, found.limits.max_inbox_turns) == (3, 2, 1)


@pytest.mark.parametrize(("text", "value"), [("true", True), ("1", True), ("false", False)])
def test_a_switch_takes_true_or_false(settings_of, text, value):
    found = settings_of(HTTP="localhost:0", TLS_BY_PROXY=text, TAKE_OVER=text)
    assert (found.network.tls_by_proxy, found.take_over) == (value, value)


def test_origins_are_a_list(settings_of, tmp_path):
    origins = ("https://a.example", "http://localhost:3000")
    assert settings_of(HTTP="[::1]:0", CORS_ORIGIN=", ".join(origins)).network.origins == origins
    (tmp_path / "config.toml").write_text(f"http = 'localhost:0'\ncors_origin = {list(origins)}")
    assert settings_of().network.origins == origins


@pytest.mark.parametrize("name", ["MAX_CALLS", "HTTP", "TLS_SERVER_CERT", "TLS_BY_PROXY"])
def test_a_bad_variable_is_named(settings_of, name):
    assert f"THREADD_{name}: " in settings_of(status=1, **{name: "nonsense"})


def test_no_variable_of_a_client_is_a_setting():
    root = Path(threadd.__file__).parents[2]
    sources = [*root.glob("src/threadd/client/**/*.py"), *root.glob("clients/go/*.go")]
    sources += root.glob("clients/typescript/src/**/*.ts")
    theirs = {name for path in sources for name in re.findall(r"THREADD_\w+", path.read_text())}
    assert "THREADD_TLS_CERT" in theirs
    assert not theirs & {config.variable(flag.name) for flag in serve.params}


@pytest.mark.slow
def test_a_test_daemon_ignores_the_users_settings_and_restore_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADD_STORE", f"lmdb:{tmp_path / 'real'}")
    with Daemon(tmp_path / "first") as daemon:
        Cli(daemon.home)("backup", str(tmp_path / "backup"))
    assert not (tmp_path / "real").exists()
    Cli(tmp_path / "second")("restore", str(tmp_path / "backup"))
    assert (tmp_path / "real").exists()
