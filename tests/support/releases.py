"""The source of the first release, for tests that run its client or its daemon beside today's."""

import io
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "5ecdef51b7afb8b71e8add5985e7224f549e9f1d"


@dataclass(frozen=True)
class Release:
    root: Path

    @property
    def env(self):
        """Makes a process import this release. `Daemon(env=release.env)` is its daemon."""
        return {"PYTHONPATH": str(self.root / "src")}

    def python(self, *arguments, env=None):
        """Run Python with this release, and return its output. It must succeed."""
        command = [sys.executable, *map(str, arguments)]
        env = os.environ | self.env | (env or {})
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    try:
        return check_out_first_release(tmp_path_factory.mktemp("first-release"))
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"this needs git, and a clone whose history has commit {FIRST_RELEASE}")


def check_out_first_release(root: Path) -> Release:
    command = ["git", "archive", FIRST_RELEASE, "src", "README.md"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    release = Release(root)
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        members.extractall(release.root, filter="data")
    imported = release.python("-c", "import threadd; print(threadd.__file__)")
    assert Path(imported.strip()).is_relative_to(release.root)
    return release
