"""Helpers for tests of the Python client."""

import contextlib
import subprocess
import sys
import textwrap
import time


def said(text, role="user"):
    return {"role": role, "content": text}


def texts(turns):
    return [turn.text for turn in turns]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


@contextlib.contextmanager
def program(source, *arguments):
    """Another Python process, with `sys` and `threadd` imported, and pipes to talk through."""
    source = "import sys, threadd\n" + textwrap.dedent(source)
    command = [sys.executable, "-u", "-c", source, *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
