"""`artifact`."""

import os

import pytest

BINARY = bytes(range(256)) * 5000


@pytest.fixture
def stored(cli, db, tmp_path):
    db.create("a")
    (tmp_path / "dump.bin").write_bytes(BINARY)
    return cli("artifact", "put", "a", tmp_path / "dump.bin", "--json").objects[0]


def test_get_by_name_id_or_short_code(cli, stored, tmp_path):
    for args in (["a", "dump.bin"], ["a", stored["id"]], [stored["short_code"]]):
        assert cli("artifact", "get", "--", *args).data == BINARY
    described = cli("artifact", "get", "a", "dump.bin", "-o", tmp_path / "copy", "--json")
    assert described.objects == [stored]
    assert (tmp_path / "copy").read_bytes() == BINARY


def test_a_failed_get_leaves_the_file_alone(cli, stored, tmp_path):
    for args in (["a", "other"], ["--global", stored["id"]]):
        failed = cli("artifact", "get", *args, "-o", tmp_path / "dump.bin", status=1)
        assert "no artifact" in failed.err
    assert (tmp_path / "dump.bin").read_bytes() == BINARY


def test_binary_stays_off_a_terminal(cli, stored):
    shown = cli.terminal("artifact", "get", "a", "dump.bin", status=1).plain
    assert shown.startswith("error: the artifact is binary")


def test_ls_and_release(cli, stored):
    again = cli("artifact", "put", "a", "-", "--name", "again.bin", input=BINARY).out.strip()
    rows = cli("artifact", "ls", "a").rows
    assert [(row[0], row[1], row[4]) for row in rows] == [
        (stored["id"], str(len(BINARY)), "dump.bin"),
        (again, str(len(BINARY)), "again.bin"),
    ]
    cli("artifact", "release", "a", "dump.bin")
    assert [row[4] for row in cli("artifact", "ls", "a").rows] == ["again.bin"]
    cli("artifact", "release", "a", again)
    assert cli("artifact", "ls", "a").out == ""


def test_an_empty_file_with_a_name_that_is_no_text(cli, db, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.txt")
    path.touch()
    cli("artifact", "put", "--user", "ann", path)
    assert db.user("ann").get_artifact(name="caf\ufffd.txt") == b""


def test_a_false_image_needs_opaque(cli):
    cli("artifact", "put", "--global", "-", "--media-type", "image/png", input=b"no", status=1)
    (stored,) = cli("artifact", "put", "--global", "-", "--opaque", "--json", input=b"no").objects
    assert stored["media_type"] == "application/octet-stream"


def test_a_huge_file_is_refused(cli, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**36)
    failed = cli("artifact", "put", "--global", tmp_path / "huge", status=1)
    assert "max_artifact_bytes" in failed.err
