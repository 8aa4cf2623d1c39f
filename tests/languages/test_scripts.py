"""The script behind `make generate` and `make lint`, and the manual's grpcurl commands."""

import re
import subprocess
import sys

import pytest
from support.clients import texts
from support.languages import ROOT, blocks_in, need, run

from threadd.testing import Daemon


@pytest.mark.parametrize("action", ["generate", "lint"])
def test_a_missing_toolchain_is_named_and_fails_only_in_ci(action, tmp_path):
    def without_toolchains(ci):
        command = [sys.executable, ROOT / "scripts/clients.py", action]
        env = {"PATH": str(tmp_path), "CI": ci}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    lenient, strict = without_toolchains(""), without_toolchains("true")
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert re.findall(r"skipped the (\w+) client", lenient.stderr) == ["Go", "TypeScript"]
    assert "CI skips nothing" in strict.stderr


@pytest.mark.external
def test_the_grpcurl_commands():
    need("grpcurl")
    (commands,) = blocks_in(ROOT / "docs/guides/languages.md", "bash")
    with Daemon() as daemon, daemon.connect() as db:
        output = run("bash", "-ec", commands, env={"THREADD_HOME": str(daemon.home)})
        assert texts(db.thread("support:42").turns()) == ["Move my flight"]
    assert '"text": "Move my flight"' in output
