"""Records with strace what a daemon does to its store's files, and what it sends to clients."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from support.clients import wait_until
from support.disk import NO_DATA

from threadd.client.launch import listening
from threadd.common.home import Home

_WRITES = {"write", "writev", "pwrite64", "pwritev"}
_SENDS = {"write", "writev", "sendto", "sendmsg"}
_OTHERS = "openat,lseek,fsync,fdatasync,ftruncate,/^(rename|unlink|mkdir|rmdir)"
# With -xx every string is in hex, and with -y a descriptor is followed by its path.
_STRING = re.compile(r'"([^"]*)"')
_DESCRIPTOR = re.compile(r"(\w+)<([^>]*)>")


class Call(NamedTuple):
    """A system call that succeeded. Its paths are relative to the store."""

    # create, mkdir, remove, rename, write, truncate, sync or send
    kind: str
    path: Path | None = None
    data: bytes = b""
    offset: int = 0
    # Where a rename leads.
    target: Path | None = None
    # For the sync that O_DSYNC adds to a write. It covers no earlier write.
    last_write_only: bool = False


@contextmanager
def traced_daemon(home, trace, end):
    """Runs a daemon, recorded from its first call, and ends it with the signal `end`."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    home, names = Home(home), ",".join([*_WRITES | _SENDS, _OTHERS])
    options = ["-f", "--seccomp-bpf", "-qq", "-y", "-xx", f"-s{8 << 20}", "-A", f"-o{trace}"]
    command = ["strace", *options, f"-etrace={names}", sys.executable, "-m", "threadd", "serve"]
    env = os.environ | {"THREADD_HOME": str(home.path)}
    with (
        home.log.open("ab") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as tracer,
    ):
        try:
            wait_until(lambda: tracer.poll() is not None or listening(home))
            assert tracer.poll() is None, home.log.read_text()
            yield
        except BaseException:
            end = signal.SIGKILL
            raise
        finally:
            if pid := home.running_pid():
                os.kill(pid, end)


def read_calls(trace, store):
    """The calls on the store and on sockets, in the order in which they took effect."""
    parser = _Parser(store)
    with trace.open() as lines:
        return [call for line in _joined(lines) for call in parser.calls_in(line)]


def _joined(lines):
    """Mend the calls that another thread's call split. A send counts from its start."""
    unfinished = {}
    for line in lines:
        thread, text = line.rstrip().split(maxsplit=1)
        if text.endswith(" <unfinished ...>"):
            text = text.removesuffix(" <unfinished ...>")
            if (first := _DESCRIPTOR.search(text)) and _is_socket(_path(first[2])):
                yield text + ") = 0"
            else:
                unfinished[thread] = text
        elif not text.startswith("<... "):
            yield text
        elif thread in unfinished:
            yield unfinished.pop(thread) + text.partition(" resumed>")[2]


class _Parser:
    def __init__(self, store):
        self._store = store
        # By descriptor and path, since several processes are traced.
        self._positions, self._syncing = {}, set()

    def calls_in(self, line):
        head, _, result = line.rpartition(" = ")
        if not result[:1].isdigit():
            return
        name, _, arguments = head.rstrip().removesuffix(")").partition("(")
        if name.startswith(("rename", "unlink", "mkdir", "rmdir")):
            yield from self._on_names(name, arguments)
        elif file := _DESCRIPTOR.match(result if name == "openat" else arguments):
            descriptor, path = file[1], _path(file[2])
            if name in _SENDS and _is_socket(path):
                yield Call("send", data=_data(arguments))
            elif path := self._inside(path):
                yield from self._on_file(name, (descriptor, path), arguments, result)

    def _on_names(self, name, arguments):
        pairs = re.findall(r'(?:<([^>]*)>, )?"([^"]*)"', arguments)
        path, *others = (self._inside(_path(base) / _path(rest)) for base, rest in pairs)
        if path and others:
            yield Call("rename", path, target=others[0])
        elif path:
            yield Call("mkdir" if name.startswith("mkdir") else "remove", path)

    def _on_file(self, name, file, arguments, result):
        path, last_argument = file[1], arguments.rpartition(", ")[2]
        if name == "openat":
            self._positions[file] = 0
            (self._syncing.add if "O_DSYNC" in arguments else self._syncing.discard)(file)
            if "O_CREAT" in arguments:
                yield Call("create", path)
            if "O_TRUNC" in arguments:
                yield Call("truncate", path)
        elif name == "lseek":
            self._positions[file] = int(result)
        elif name == "ftruncate":
            yield Call("truncate", path, offset=int(last_argument))
        elif name in _WRITES:
            if name.startswith("p"):
                offset = int(last_argument)
            else:
                offset = self._positions[file]
                self._positions[file] += int(result)
            yield Call("write", path, _data(arguments)[: int(result)], offset)
            if file in self._syncing:
                yield Call("sync", path, last_write_only=True)
        else:
            yield Call("sync", path)

    def _inside(self, path):
        """LMDB's lock file is left out, because whoever opens the store first resets it."""
        with suppress(ValueError):
            return None if path.name in NO_DATA else path.relative_to(self._store)
        return None


def _is_socket(path):
    return str(path).startswith("socket:")


def _bytes(escaped):
    return bytes.fromhex(escaped.replace("\\x", ""))


def _path(escaped):
    return Path(os.fsdecode(_bytes(escaped)))


def _data(arguments):
    return b"".join(map(_bytes, _STRING.findall(arguments)))
