"""A file is replaced whole or not at all."""

import os
import stat

import pytest

from threadd.common import atomic
from threadd.common.errors import Error, InvalidInput


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


def test_a_commit_replaces_the_file_with_a_private_one(path):
    with atomic.AtomicFile(path) as new:
        new.file.write(b"new")
        assert path.read_bytes() == b"old"
        new.commit()
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_before_the_rename_leaves_only_the_old_file(path):
    with atomic.AtomicFile(path) as new:
        new.file.write(b"new")
        with pytest.raises(ZeroDivisionError):
            new.commit(before_rename=lambda: 1 / 0)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("durable", [True, False])
def test_the_draft_is_synced_before_the_rename_and_the_directory_after(path, monkeypatch, durable):
    draft = path.parent / "elsewhere" / "draft"
    draft.parent.mkdir()
    syncs = []

    def fsync(file):
        found = os.fstat(file if isinstance(file, int) else file.fileno())
        synced = found.st_size if stat.S_ISREG(found.st_mode) else found.st_ino
        syncs.append((synced, path.read_bytes()))

    monkeypatch.setattr(os, "fsync", fsync)
    atomic.write(path, b"newer", draft, durable=durable)
    assert syncs == ([(5, b"old"), (path.parent.stat().st_ino, b"newer")] if durable else [])
    assert path.read_bytes() == b"newer"
    assert not draft.exists()


def test_a_new_file_can_be_kept_under_another_name(path):
    with atomic.NewFile(path) as new:
        new.write(b"new")
        new.keep(path.with_name("aside"))
    assert (path.read_bytes(), path.with_name("aside").read_bytes()) == (b"old", b"new")


def test_a_new_file_names_its_path_in_errors(tmp_path):
    with pytest.raises(Error, match=r"cannot write .*missing/file: No such file"):
        atomic.NewFile(tmp_path / "missing" / "file")
    with pytest.raises(InvalidInput, match="not a regular file"):
        atomic.NewFile(tmp_path)
