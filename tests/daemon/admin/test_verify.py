"""`threadd verify` on a store whose files were damaged."""

import hashlib
import os

import pytest
from support.cli import Cli
from support.clients import refused, thread_of
from support.turns import turn


@pytest.mark.slow
def test_damaged_turns_and_artifacts_are_named(own_daemon, tmp_path):
    cli, noise = Cli(own_daemon.home), os.urandom(20_000)
    with own_daemon.connect(namespace="team") as db:
        chat = thread_of(db, "fine", id="chat\x1b[31m")
        chat.append(turn("user", native={"format": "unknown", "data": noise}))
        chat.fork(id="fork")
        for content in (b"lost", b"changed", b"sound"):
            db.create(content.decode()).put_artifact(content)
    assert "5 threads, 2 turns and 3 artifacts: all is sound" in cli("verify").err

    own_daemon.stop()
    data = own_daemon.home / "store/data.mdb"
    data.write_bytes(data.read_bytes().replace(noise[5000:5016], bytes(16)))
    files = {path.name: path for path in own_daemon.home.rglob("*")}
    files[hashlib.sha256(b"lost").hexdigest()].unlink()
    files[hashlib.sha256(b"changed").hexdigest()].write_bytes(b"chanted")
    own_daemon.start()

    found = cli("verify", "--json", status=1).objects
    assert sorted((sorted(p["thread_ids"]), p["seq"], p["namespace"]) for p in found) == [
        (["changed"], 0, "team"),
        (["chat\x1b[31m", "fork"], 2, "team"),
        (["lost"], 0, "team"),
    ]
    told = cli("verify", status=1)
    assert "the store has 3 problems" in told.err
    assert "\x1b" not in told.out
    for words in ("turn 2 of ", "its content fails its checksum", "is missing", "'lost'"):
        assert words in told.out

    # What is sound can still be saved, but never in place of a whole backup.
    (tmp_path / "backup").write_text("earlier")
    with own_daemon.connect() as db, refused("DAMAGED", "backup.incomplete"):
        db.backup(tmp_path / "backup")
    assert (tmp_path / "backup").read_text() == "earlier"
    restored = Cli(tmp_path / "home")("restore", tmp_path / "backup.incomplete")
    assert "lacks the content of 2 artifacts" in restored.err


def test_a_file_that_is_cut_short_is_named(own_daemon):
    with own_daemon.connect() as db:
        db.records.put("large", os.urandom(1 << 20))
    own_daemon.stop()
    os.truncate(own_daemon.home / "store/data.mdb", 1 << 19)
    assert "data.mdb is cut short" in Cli(own_daemon.home)("verify", status=1).err


def test_a_damaged_page_is_reported_and_the_daemon_lives(own_daemon):
    with own_daemon.connect() as db:
        db.app("app").state.update({f"key{number}": "value" * 20 for number in range(500)})
        assert db.verify() == []  # It makes a checkpoint, which puts the page in the file.
        data = own_daemon.home / "store/data.mdb"
        content, page = data.read_bytes(), os.sysconf("SC_PAGE_SIZE")
        with data.open("r+b") as file:
            file.seek(content.index(b"key250\x1a") // page * page)
            file.write(b"\xa5" * page)
        assert db.verify()[0].kind == "corrupt"
        assert db.create("new").id == "new"
