"""The first release, installed, for tests that run its client or its daemon beside today's."""

import fcntl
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
    """`root` has the files of its commit, and `packages` is where Python finds it."""

    root: Path
    packages: Path

    @property
    def env(self):
        """Makes a process import this release. `Daemon(env=release.env)` is its daemon."""
        return {"PYTHONPATH": str(self.packages)}

    def python(self, *arguments, env=None):
        """Run Python with this release, and return its output. It must succeed."""
        return self._run([sys.executable, *arguments], env)

    def threadd(self, *arguments, env=None):
        """Likewise, run the command that pip installed."""
        return self._run([self.packages / "bin/threadd", *arguments], env)

    def _run(self, command, env):
        command, env = list(map(str, command)), os.environ | self.env | (env or {})
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    run = tmp_path_factory.getbasetemp()
    # The workers of one run have their directories side by side, and share one installation.
    directory = (run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "first-release"
    directory.mkdir(exist_ok=True)
    release, done = Release(directory / "source", directory / "packages"), directory / "done"
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            try:
                _extract(FIRST_RELEASE, release.root)
            except (FileNotFoundError, subprocess.CalledProcessError):
                pytest.skip(f"this needs git, and a clone whose history has commit {FIRST_RELEASE}")
            _install(release)
            done.touch()
    return release


def check_out_first_release(root: Path) -> Release:
    return check_out(FIRST_RELEASE, root)


def check_out(commit: str, root: Path) -> Release:
    """A commit that runs from its source, which is enough for a benchmark."""
    _extract(commit, root, "src")
    release = Release(root, root / "src")
    _check_that_it_is_imported(release)
    return release


def _extract(commit, root, *paths):
    command = ["git", "archive", commit, *paths]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        members.extractall(root, filter="data")


def _install(release):
    """It uses the libraries that today's code has, as it would after an upgrade of those."""
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--upgrade"]
    release.python("-m", "pip", "install", *options, "--target", release.packages, release.root)
    _check_that_it_is_imported(release)


def _check_that_it_is_imported(release):
    imported = release.python("-c", "import threadd; print(threadd.__file__)")
    assert Path(imported.strip()).is_relative_to(release.packages)
