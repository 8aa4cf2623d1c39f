"""The installed first release makes a store and a backup, which today's code must show whole."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from release import portable
from release.portable import assert_holds
from support.cli import Cli
from support.clients import refused, said
from support.network import ON_LOOPBACK, tcp_address
from support.stores import DURABLE_STORES

import threadd
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.testing import Daemon

TESTS = Path(__file__).parents[1]
SAMPLES = ["chatgpt.json", "claude-code.jsonl", "codex.jsonl", "kodelet.json"]
COMMANDS = [("ls",), ("show", "leaf"), ("usage", "--by", "model"), ("token", "ls")]


@dataclass
class Made:
    """What the first release left, and what it showed of that."""

    daemon: Daemon
    backup: Path
    secrets: dict
    logs: dict
    contents: dict
    printed: dict


@pytest.fixture(scope="module", params=DURABLE_STORES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def made(first_release, kind, daemon_on, tmp_path_factory):
    daemon, backup = daemon_on(kind, *ON_LOOPBACK), tmp_path_factory.mktemp("backup") / "backup"
    daemon.env = first_release.env

    def old(*arguments):
        return first_release.threadd(*arguments, env={"THREADD_ADDR": daemon.address})

    def program(action):
        path = f"{first_release.packages}:{TESTS}"
        env = {"THREADD_ADDR": daemon.address, "PYTHONPATH": path}
        return json.loads(first_release.python("-m", "release.portable", action, env=env))

    with daemon, daemon.connect() as db:
        assert db.stats().format_version == 1
        logs = program("fill")
        old("import", *(first_release.root / "tests/samples" / name for name in SAMPLES))
        secrets = {
            name: old("token", "create", name, "--access", "read", "--for", "default").strip()
            for name in ("reader", "revoked")
        }
        old("token", "revoke", "revoked")
        printed = {
            command: list(map(json.loads, old(*command, "--json").splitlines()))
            for command in COMMANDS
        }
        contents = program("show")
        old("backup", backup)
    assert all(printed.values())
    filled, with_imports = (len(contents[name]["threads"]) for name in ("på norsk", "default"))
    assert with_imports >= filled + len(SAMPLES)
    daemon.env = {}
    return Made(daemon, backup, secrets, logs, contents, printed)


def check(daemon, made):
    for command, printed in made.printed.items():
        assert_holds(Cli(daemon.home)(*command, "--json").objects, printed, at=" ".join(command))
    for namespace, contents in made.contents.items():
        with daemon.connect(namespace=namespace) as db:
            assert_holds(portable.contents(db), contents)

    with threadd.connect(tcp_address(daemon), token=made.secrets["reader"]) as reader:
        assert reader.thread("chat").info().user == "ann"
        with pytest.raises(threadd.PermissionDenied):
            reader.create()
    with pytest.raises(threadd.Unauthenticated):
        threadd.connect(tcp_address(daemon), token=made.secrets["revoked"]).thread("chat")

    with daemon.connect() as db:
        with refused("LOCKED", "'bot'"):
            db.thread("leased").delete()
        fork = db.thread("leaf").fork(2)
        fork.append(said("new"))
        assert (fork.info().turn_count, fork.state["step"]) == (3, 0)
        assert (db.verify(), db.stats().format_version) == ([], FORMAT_VERSION)
    assert "Traceback" not in daemon.log


def test_its_store(made):
    with made.daemon as daemon:
        for namespace, seen in made.logs.items():
            with daemon.connect(namespace=namespace) as db:
                assert portable.logged(db, seen["cursor"]) == seen["log"], "GAPLESS"
        check(daemon, made)


def test_its_backup(made, kind, daemon_on):
    with closing(daemon_on(kind, *ON_LOOPBACK)) as daemon:
        Cli(daemon.home).piped("restore", made.backup, *daemon.flags[:2])
        check(daemon.start(), made)
