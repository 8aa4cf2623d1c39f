"""Disks that fail: a small real one that fills up, and a model of one that loses power.

The model keeps only what was synced, and any part of the rest. A sector is written whole or not at
all. A file's sync does not make its name durable, and each change to a directory may be lost on its
own, even one half of a rename between two directories.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

SECTOR = 512
# The files of a store that hold nothing that it needs.
NO_DATA = ("lock.mdb", "reserve")


class SmallDisk:
    """A mounted tmpfs. Stop any daemon on it before it is unmounted."""

    def __init__(self, path):
        self.path, self._ballast = path, path / "ballast"

    @property
    def free(self):
        return shutil.disk_usage(self.path).free

    def fill(self, leaving=0):
        """Grow or shrink a file of ballast, so that this many bytes are free."""
        with self._ballast.open("ab") as file:
            if (change := self.free - leaving) > 0:
                try:
                    os.posix_fallocate(file.fileno(), file.tell(), change)
                except OSError:  # A daemon took some of the space meanwhile.
                    self.fill(leaving)
            else:
                file.truncate(file.tell() + change)

    def make_room(self):
        self._ballast.unlink(missing_ok=True)


@contextmanager
def small_disk(path, megabytes=128):
    """Mounts a tmpfs on a new directory, or skips the test. Mark the test `external`."""
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted")
    try:
        yield SmallDisk(path)
    finally:
        # The workers of a daemon that has just ended may still have files open.
        subprocess.run(["umount", "--lazy", path], check=True)


class Disk:
    """It starts with a directory's files, all durable, and follows the calls of syscalls.py."""

    def __init__(self, files):
        self._root = _node_of(files)

    def apply(self, call):
        if call.kind == "send":
            return
        directory, name = self._find(call.path.parent), call.path.name
        match call.kind:
            case "create" if name not in directory.names():
                directory.unsynced.append({name: _File()})
            case "mkdir":
                directory.unsynced.append({name: _Directory()})
            case "remove":
                directory.unsynced.append({name: None})
            case "rename":
                arrival = {call.target.name: self._find(call.path)}
                if (other := self._find(call.target.parent)) is directory:
                    directory.unsynced.append({name: None} | arrival)
                else:
                    directory.unsynced.append({name: None})
                    other.unsynced.append(arrival)
            case "write" | "truncate":
                self._find(call.path).unsynced.append(call)
            case "sync":
                self._find(call.path).sync(call.last_write_only)

    def after_cut(self, chance=None):
        """The files as a power loss may leave them. Without `chance`, nothing is lost."""
        return self._root.after_cut(chance)

    def _find(self, path):
        node = self._root
        for name in path.parts:
            node = node.names()[name]
        return node


def read_files(path: Path):
    """A file's bytes, or for a directory a dict of its entries by name."""
    if path.is_file():
        return path.read_bytes()
    return {entry.name: read_files(entry) for entry in path.iterdir() if entry.name not in NO_DATA}


def write_files(path: Path, files):
    if isinstance(files, dict):
        path.mkdir(parents=True)
        for name, entry in files.items():
            write_files(path / name, entry)
    else:
        path.write_bytes(files)


class _File:
    def __init__(self, content=b""):
        self._durable, self.unsynced = bytearray(content), []

    def sync(self, last_write_only):
        start = -1 if last_write_only else 0
        for call in self.unsynced[start:]:
            _change(self._durable, call)
        del self.unsynced[start:]

    def after_cut(self, chance):
        content = self._durable.copy()
        tears = chance and chance.random() < 0.5
        pieces = (p for call in self.unsynced for p in (_sectors(call) if tears else [call]))
        for call in _survivors(pieces, chance):
            _change(content, call)
        return content


class _Directory:
    def __init__(self, names=()):
        self._durable, self.unsynced = dict(names), []

    def names(self, chance=None):
        names = self._durable.copy()
        for change in _survivors(self.unsynced, chance):
            names |= change
        return {name: node for name, node in names.items() if node}

    def sync(self, _):
        self._durable, self.unsynced = self.names(), []

    def after_cut(self, chance):
        return {name: node.after_cut(chance) for name, node in self.names(chance).items()}


def _node_of(files):
    if isinstance(files, dict):
        return _Directory({name: _node_of(entry) for name, entry in files.items()})
    return _File(files)


def _survivors(changes, chance):
    """Keeping a later change without an earlier one is what reordering leaves."""
    if chance is None:
        return changes
    share = chance.choice([0, 0.5, 0.9, 1])
    return [change for change in changes if chance.random() < share]


def _sectors(call):
    if call.kind == "truncate":
        yield call
    start = 0
    while start < len(call.data):
        end = start + SECTOR - (call.offset + start) % SECTOR
        yield call._replace(data=call.data[start:end], offset=call.offset + start)
        start = end


def _change(content, call):
    content += bytes(max(call.offset - len(content), 0))
    end = None if call.kind == "truncate" else call.offset + len(call.data)
    content[call.offset : end] = call.data
