"""Folders, archives, databases, images and limits."""

import base64
import gzip
import io
import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
import zstandard
from support.importing import (
    SAMPLE,
    SESSION,
    chat,
    counts,
    jsonl,
    run_import,
    sample,
    texts,
    threads,
    turns,
)

PNG = base64.b64decode(sample("anthropic")["messages"][0]["content"][0]["source"]["data"])


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "zst": zstandard.compress,
    "two zstd frames": lambda data: zstandard.compress(data[:99]) + zstandard.compress(data[99:]),
    "zip": lambda data: zipped({"a/b.jsonl": data, "__MACOSX/a/._b.jsonl": b"\0\5"}),
    "zip in a zip": lambda data: zipped({"a.zip": zipped({"b.jsonl.gz": gzip.compress(data)})}),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_packed_files_are_known_by_their_content(db, tmp_path, pack):
    (path := tmp_path / "download").write_bytes(pack(SAMPLE["codex"].read_bytes()))
    assert counts(run_import(db, path)) == (1, 0, 0, 12)


@pytest.mark.parametrize("packer", ["gz", "zst", "zip"])
def test_a_packed_file_that_is_cut_short_is_a_failure(db, tmp_path, packer):
    (path := tmp_path / "download").write_bytes(PACKERS[packer](SAMPLE["codex"].read_bytes())[:-6])
    [notice] = run_import(db, path).notices
    assert (notice.kind, notice.line) == ("skipped", 0)
    assert "cannot be read to its end" in notice.cause


def test_other_files_in_a_folder_are_ignored_but_refused_by_name(db, tmp_path):
    (tmp_path / "notes.md").write_text("# Notes")
    (tmp_path / "empty.jsonl").touch()
    (index := tmp_path / "sessions-index.json").write_text('{"version": 1}')
    (tmp_path / "chat.JSON").write_text(json.dumps(chat("Hi")))
    for format in (None, "openai-chat"):
        report = run_import(db, tmp_path, format=format)
        assert (report.notices, report.files_ignored, len(threads(db))) == ([], 1, 1)
    assert "not in a known format (ai-sdk, anthropic, " in run_import(db, index).notices[0].cause


@pytest.mark.parametrize("is_zip", [True, False])
def test_the_images_of_a_chatgpt_export_become_artifacts(db, tmp_path, is_zip):
    export = zipped(
        {
            "conversations-000.json": SAMPLE["chatgpt"].read_bytes(),
            "user.json": '{"id": "user-1"}',
            "user-1/file-Knot1-photo.png": PNG,
        }
    )
    if is_zip:
        (tmp_path / "export.zip").write_bytes(export)
    else:
        zipfile.ZipFile(io.BytesIO(export)).extractall(tmp_path)
    assert counts(run_import(db, tmp_path)) == (2, 0, 0, 6)
    for id in threads(db):
        image = turns(db, id)[1].parts[0].image
        assert (db.thread(id).get_artifact(image.artifact_id), image.media_type) == (
            PNG,
            "image/png",
        )


def test_an_inline_image_becomes_an_artifact_unless_it_is_damaged(db, tmp_path):
    record = sample("anthropic") | {"id": "t"}
    blocks = record["messages"][0]["content"]
    damaged = blocks[0]["source"] | {"data": base64.b64encode(PNG[:40]).decode()}
    blocks.append({"type": "image", "source": damaged})
    (path := tmp_path / "a.json").write_text(json.dumps(record))
    assert counts(run_import(db, path)) == (1, 0, 0, 5)
    turn = turns(db, "t")[1]
    assert db.thread("t").get_artifact(turn.parts[0].image.artifact_id) == PNG
    assert turn.parts[2].image.inline == PNG[:40]
    assert json.loads(turn.native.data) == record["messages"][0]


@pytest.mark.parametrize(("data", "stored_as"), [(PNG, "image/png"), (b"BM\0", "image/bmp")])
def test_an_image_keeps_its_type_unless_its_content_shows_another(db, tmp_path, data, stored_as):
    url = f"data:image/bmp;base64,{base64.b64encode(data).decode()}"
    record = chat([{"type": "image_url", "image_url": {"url": url}}], id="t")
    (path := tmp_path / "a.json").write_text(json.dumps(record))
    run_import(db, path)
    image = turns(db, "t")[0].parts[0].image
    assert (image.media_type, db.thread("t").get_artifact(image.artifact_id)) == (stored_as, data)


def test_an_open_kodelet_database_without_cwd(db, tmp_path):
    record = sample("kodelet")
    as_json = [json.dumps(record[key]) for key in ("rawMessages", "usage", "metadata")]
    time = "2026-04-06 10:00:00.123456789 +0200 CEST m=+0.5"
    with closing(
        sqlite3.connect(path := tmp_path / "what? 100%.db", isolation_level=None)
    ) as source:
        source.execute("PRAGMA journal_mode = WAL")
        source.execute(
            "CREATE TABLE conversations (id, raw_messages, usage, metadata, provider, summary,"
            " created_at, updated_at, tool_results)"
        )
        insert = "INSERT INTO conversations VALUES (?, ?, ?, ?, 'anthropic', NULL, ?, ?, 'null')"
        source.execute(insert, ("broken", "[{", "{}", "{}", time, time))
        source.execute(insert, ("whole", *as_json, time, time))
        [notice] = run_import(db, path).notices
    assert "raw_messages of 'broken'" in notice.cause
    [thread] = threads(db).values()
    assert (thread.id, thread.turn_count, thread.usage.input_cost) == ("whole", 3, 0.25)
    assert thread.created_at.ToJsonString() == "2026-04-06T08:00:00.123456789Z"


def test_another_programs_database_is_refused(db, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "other.db")) as source:
        source.execute("CREATE TABLE conversations (id)")
    [notice] = run_import(db, path).notices
    assert (notice.kind, "not in a known format" in notice.cause) == ("skipped", True)


@pytest.mark.slow
def test_a_turn_past_the_limit_is_reported_and_the_rest_imported(own_daemon, tmp_path):
    own_daemon.flags = ["--max-turn-bytes", "4000"]
    own_daemon.restart()
    records = sample("claude-code")
    records[5]["message"]["content"] = "x" * 5000
    (tmp_path / "log.jsonl").write_text(jsonl(records))
    (tmp_path / "chat.json").write_text(json.dumps(chat("a", "x" * 5000, "c", id="t")))
    with own_daemon.connect() as db:
        notices = run_import(db, tmp_path).notices
        assert [(n.line, "max_turn_bytes" in n.cause) for n in notices] == [(1, True), (6, True)]
        assert (threads(db)[SESSION].turn_count, texts(db, "t")) == (9, ["a", "c"])
        assert run_import(db, tmp_path).turns_added == 0


def test_a_value_too_large_for_state_does_not_keep_the_messages_out(db, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(chat("a", id="t", tools="x" * 2**20)))
    [notice] = run_import(db, path).notices
    assert ("'tools' is too large" in notice.cause, texts(db, "t")) == (True, ["a"])
