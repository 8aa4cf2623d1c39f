"""Drives the Go, TypeScript and Python clients through their driver programs."""

import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from google.protobuf import json_format
from google.protobuf.message import Message

ROOT = Path(__file__).parents[2]
CLIENTS = ROOT / "clients"
BY_GRPC = ["go", "typescript"]
# The TypeScript client again, where it has only fetch.
WEB_RUNTIMES = ["chromium", "workerd"]
LANGUAGES = [*BY_GRPC, *WEB_RUNTIMES]
ALL_LANGUAGES = [*LANGUAGES, "python"]
# So that a slow machine fails no test that is not about time.
PATIENT = {"timeout_ms": 120_000, "retry_ms": 120_000}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"`{program}` is not installed")


def run(*command, cwd=None, env=None, input=""):
    """A program's output. It must succeed."""
    env = os.environ | (env or {})
    done = subprocess.run(command, cwd=cwd, env=env, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def environment(db):
    return {"THREADD_ADDR": db.address, "THREADD_NAMESPACE": db.namespace}


def as_json(message):
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def encoded(data):
    return base64.b64encode(data).decode()


def texts_in(turns):
    return [part["text"] for turn in turns for part in turn["parts"]]


def said_in(event):
    return texts_in(event["appended"]["turns"])


class Refusal(Exception):
    """A client's error. `kinds` names each of its classes, as Python names them."""

    def __init__(self, kinds, reason="", message="", metadata=None):
        super().__init__(f"{reason} {kinds}: {message}")
        self.kinds, self.reason, self.metadata = set(kinds), reason, metadata or {}


# Runs a test of `driver` or `client` on the Python client too.
in_all_languages = pytest.mark.parametrize("driver", ALL_LANGUAGES, indirect=True)
# Runs it only on the clients that use gRPC, and the environment's settings.
by_grpc = pytest.mark.parametrize("driver", BY_GRPC, indirect=True)


def refused(kind, match=None):
    return pytest.raises(Refusal, match=match, check=lambda error: kind in error.kinds)


class Driver:
    """`driver.VERB(thread, **arguments)` has the client do it. Messages travel as their JSON."""

    def __init__(self, command):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8")
        self.owed = 0

    def __getattr__(self, verb):
        def obey(thread="", **arguments):
            self.begin(verb, thread, **arguments)
            return self.finish()

        return obey

    def connect(self, env, **options):
        self.begin("connect", env={name: str(env[name]) for name in env}, **PATIENT | options)
        self.finish()
        return self

    def begin(self, verb, thread="", **arguments):
        order = {"verb": verb, "thread": thread, **arguments}
        line = json.dumps(order, default=lambda x: as_json(x) if isinstance(x, Message) else str(x))
        self._send(line)
        self.owed += 1

    def finish(self):
        line = self._receive()
        assert line, "the driver died"
        self.owed -= 1
        outcome = json.loads(line)
        if "error" in outcome:
            raise Refusal(**outcome["error"])
        return outcome["result"]

    def end(self):
        self.process.kill()
        self.process.communicate()

    def _send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def _receive(self):
        return self.process.stdout.readline()
