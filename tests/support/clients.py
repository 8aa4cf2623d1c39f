"""Helpers for tests of the Python client."""

import contextlib
import subprocess
import sys
import textwrap
import time

import pytest

import threadd
from threadd import v1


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


@contextlib.contextmanager
def refused(reason, naming=""):
    """The block must fail for this reason, with a message that holds `naming`."""
    with pytest.raises(threadd.Error) as failed:
        yield failed
    assert failed.value.reason == reason, failed.value
    assert naming in str(failed.value)


def thread_of(db, *messages, id=None, **fields):
    chat = db.create(id, **fields)
    chat.append(*map(said, messages))
    return chat


def stand_in_line(db, thread_id, holder, **fields):
    """Returns once the waiter has its place. The stream's next reply has the lease."""
    line = db.stream(v1.WaitForLeaseRequest(thread_id=thread_id, holder=holder, **fields))
    assert next(line).resume_token
    return line
