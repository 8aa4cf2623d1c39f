"""Runs the `threadd` command: in this process, as a process with pipes, or on a terminal."""

import json
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from click.testing import CliRunner

from threadd.apps.cli import main

COMMAND = [sys.executable, "-m", "threadd"]
# What the person who runs the tests may have set, and would change the output.
UNSET = (
    "THREADD_ADDR",
    "THREADD_NAMESPACE",
    "THREADD_TOKEN",
    "NO_COLOR",
    "COLUMNS",
    "LINES",
    "PYTHONUNBUFFERED",
)


@dataclass
class Result:
    status: int
    data: bytes
    err: str = ""

    @property
    def out(self):
        return self.data.decode()

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def rows(self):
        return [line.split("\t") for line in self.lines]

    @property
    def objects(self):
        return [json.loads(line) for line in self.lines]

    @property
    def plain(self):
        """What a terminal shows, without its colours."""
        return re.sub(r"\x1b\[[0-9;]*m", "", self.out)

    def expect(self, status):
        assert self.status == status, f"{self.data[-2000:]!r}\n{self.err}"
        assert "Traceback" not in self.err
        return self


class Cli:
    """The command with a THREADD_HOME. Every way of running it checks the exit status."""

    def __init__(self, home, namespace=None):
        self.env = dict.fromkeys(UNSET) | {
            "THREADD_HOME": str(home),
            "THREADD_NAMESPACE": namespace,
            "PAGER": "cat",
            "TERM": "xterm",
        }

    def __call__(self, *args, input=None, status=0, env=None):
        """In this process, which is quick."""
        done = CliRunner().invoke(
            main, list(map(str, args)), input, self.env | (env or {}), catch_exceptions=False
        )
        return Result(done.exit_code, done.stdout_bytes, done.stderr).expect(status)

    def piped(self, *args, input=b"", status=0, env=None):
        """As a process. An argument may be bytes."""
        with self.started(*args, env=env) as process:
            out, err = process.communicate(input)
        return Result(process.returncode, out, err.decode(errors="replace")).expect(status)

    def terminal(self, *args, columns=80, typed="", status=0, env=None):
        """As a process on a pty, where standard error is part of the output."""
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        data = b""
        with (
            open(ours, "r+b", buffering=0) as screen,
            self.started(*args, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process,
        ):
            os.close(theirs)
            screen.write(typed.encode())
            with suppress(OSError):  # Linux ends a pty with EIO
                while chunk := screen.read(65536):
                    data += chunk
            process.wait()
        return Result(process.returncode, data.replace(b"\r\n", b"\n")).expect(status)

    @contextmanager
    def started(self, *args, env=None, through=(), **streams):
        """As a process that runs on, until the block ends."""
        merged = os.environ | self.env | (env or {})
        with subprocess.Popen(
            [*through, *COMMAND, *(arg if isinstance(arg, bytes) else str(arg) for arg in args)],
            env={name: value for name, value in merged.items() if value is not None},
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
