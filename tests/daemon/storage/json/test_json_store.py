"""What the JSON store adds to the others: its files."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from support.cli import Cli
from support.clients import said, texts, thread_of
from support.conversations import PNG, PNG_URL
from support.importing import all_texts, counts, run_import
from support.message_trees import ore_tree, saved

import threadd
from threadd import Turn, v1
from threadd.testing import Daemon

SAMPLE = Path(__file__).parents[3] / "samples" / "ore.json"
ORE_KINDS = {"text", "reasoning", "tool_call", "tool_result", "usage", "image"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "threads").mkdir()
    return tmp_path / "threads"


@pytest.fixture
def daemon(tmp_path, folder):
    """Yet to be started."""
    daemon = Daemon(tmp_path / "home", ["--store", f"json:{folder}"])
    yield daemon
    daemon.close()
    assert "Traceback" not in daemon.log


def names(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if path.parts[0] != ".threadd")


def shown(path):
    """The texts that ore would find in the file."""
    turns = json.loads(path.read_bytes())["turns"]
    return [each["data"]["Content"] for turn in turns for each in turn["artifacts"]]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def kept(folder):
    return [path.read_bytes() for path in sorted(folder.glob("kept/*"))]


def everything(db):
    found = {}
    for info in db.list():
        chat, fields = db.thread(info.id), info.proto
        for name in ("uid", "head", "version"):
            fields.ClearField(name)
        for name in ("source_uid", "root_uid"):
            fields.lineage.ClearField(name)
        found[info.id] = [
            fields,
            chat.turns().all(),
            chat.state.read(),
            chat.records.scan().all(),
            [(each, chat.get_artifact(each.id)) for each in chat.artifacts()],
            [(relative.id, relative.thread is None) for relative in chat.tree()],
        ]
    return found


def test_a_file_is_in_step_when_each_write_returns(daemon, folder):
    with daemon.start().connect() as db:
        chat, path = thread_of(db, "Grüß dich", id="chat"), folder / "chat.json"
        assert "Grüß dich" in path.read_text()
        chat.append(said("two"), said("three"))
        assert shown(path) == ["Grüß dich", "two", "three"]
        chat.truncate(pop=1)
        chat.update(metadata={"k": "v"})
        assert (shown(path)[1:], json.loads(path.read_text())["metadata"]) == (["two"], {"k": "v"})
        chat.fork(1, id="fork")
        chat.delete()
        assert (names(folder), shown(folder / "fork.json")) == (["fork.json"], ["Grüß dich"])


def test_ore_can_read_whatever_a_thread_holds(daemon, folder):
    with daemon.start().connect() as db:
        chat = db.create("chat")
        image = v1.Part(image=v1.Media(artifact_id=chat.put_artifact(PNG).id))
        odd = [v1.Part(data=v1.Data(kind="mine")), v1.Part(file=v1.Media(inline=b"x"))]
        chat.append(Turn.new(role="user", parts=[image, *odd]), Turn.new(role="event", text="hm"))
        chat.append(b"not JSON", format="ore")
        chat.append(b'{"role": "user", "content": "half \\ud83d"}')
    record = json.loads((folder / "chat.json").read_bytes())
    assert list(record) == ["id", "created_at", "updated_at", "metadata", "turns", "threadd"]
    assert record["turns"][0]["artifacts"] == [{"kind": "image", "data": {"URL": PNG_URL}}]
    assert {each["kind"] for turn in record["turns"] for each in turn["artifacts"]} <= ORE_KINDS
    assert [turn["role"] for turn in record["turns"]] == ["user", "user"]


@pytest.mark.slow
def test_the_threads_are_rebuilt_from_the_files_alone(daemon, folder):
    ids = ["../up", ".hidden", "Chat", "chat", "é" * 500, "kept"]
    namespace = "../" + "ü" * 200
    with daemon.start().connect() as db, daemon.connect(namespace=namespace) as other:
        for id in ids:
            thread_of(db, id, id=id)
        root = other.create("root", title="t", tags=["a"], ttl=3600, state={"n": 2**70})
        picture = v1.Part(image=v1.Media(artifact_id=root.put_artifact(PNG, name="dot").id))
        root.append(Turn.new(role="user", parts=[picture], id="a", usage={"input_cost": 1e-7}))
        root.append(Turn.new(b'{ "role":"user", "content":"b" }', state_delta={"n": 1}))
        root.records.put(b"\xff", b"\0")
        gone = root.fork(id="gone")
        gone.append(said("shared by the leaves"))
        gone.fork(id="b leaf")
        gone.fork(id="a leaf").append(said("own"))
        gone.delete()
        before = everything(db), everything(other)
        assert len(names(folder)) == len(ids) + 3
        for _ in range(2):
            daemon.stop()
            shutil.rmtree(folder / ".threadd")
            daemon.start()
            assert (everything(db), everything(other)) == before
        assert other.thread("a leaf").diff("b leaf").shared == 3
        assert other.thread("a leaf").fork(1).state["n"] == 2**70
        assert [hit.thread.id for hit in other.search("leaves")] == ["b leaf"]
        assert (db.stats().warnings, list(db.verify())) == ([], [])
    assert sorted(path.name for path in folder.parent.iterdir()) == ["home", "threads"]


def test_an_ore_directory_works_as_it_is(daemon, folder, shared_data):
    sources = {
        path.name: path.read_bytes() for path in (shared_data / "cases" / "ore").glob("*.json")
    }
    for name, data in sources.items():
        (folder / name).write_bytes(data)
    with daemon.start().connect() as db:
        whole, *damaged = sorted(sources)
        loaded = db.list().all()
        assert [f"{info.id}.json" for info in loaded] == [whole]
        assert all(name in w for name, w in zip(damaged, db.stats().warnings, strict=True))
        daemon.restart()
        assert db.list().all() == loaded
    assert {name: (folder / name).read_bytes() for name in names(folder)} == sources


def test_an_ore_file_is_continued_in_place_and_imports_as_unchanged(daemon, folder):
    path, source = folder / "Kitchen.JSON", json.loads(SAMPLE.read_text())
    path.write_text(SAMPLE.read_text().replace("\n", "\r\n"), "utf-16")
    with daemon.start().connect() as db:
        [info] = db.list()
        Cli(daemon.home)("import", SAMPLE)
        assert db.list().all() == [info]
        db.thread(source["id"]).append(said("Thanks"))
    assert names(folder) == [path.name]
    assert json.loads(path.read_text())["turns"][:-1] == source["turns"]


def test_an_edited_file_is_reported_and_kept(daemon, folder):
    with daemon.start().connect() as db:
        chats = [thread_of(db, "original", id=id) for id in ("append", "delete", "restart")]
        for chat in chats:
            edit(folder / f"{chat.id}.json", "original", "edited")
        edited = [(folder / f"{chat.id}.json").read_bytes() for chat in chats]
        assert Cli(daemon.home)("status").out.count("was edited") == 3
        chats[0].append(said("more"))
        chats[1].delete()
        daemon.restart()
        assert kept(folder) == edited
        assert shown(folder / "append.json") == ["original", "more"]
        assert shown(folder / "restart.json") == texts(chats[2].turns()) == ["original"]
        assert len(db.stats().warnings) == daemon.log.count("it is kept as") == 3
        shutil.rmtree(folder / "kept")
        assert db.stats().warnings == []


@pytest.mark.slow
def test_a_file_that_was_only_saved_again_is_no_edit_and_a_lost_one_returns(daemon, folder):
    with daemon.start().connect() as db:
        chat = db.create("saved")
        chat.append(Turn.new(said("Grüß"), usage={"input_cost": 1e-7}))
        thread_of(db, "back", id="lost")
        path = folder / "saved.json"
        path.write_text(path.read_text().replace("\n", "\r\n"), "utf-8-sig")
        (folder / "lost.json").unlink()
        daemon.restart()
        chat.append(said("more"))
        assert (db.stats().warnings, shown(folder / "lost.json")) == ([], ["back"])


@pytest.mark.slow
def test_without_the_database_an_edit_wins_and_the_file_is_kept(daemon, folder):
    with daemon.start().connect() as db:
        chat = thread_of(db, "original", id="chat")
        daemon.stop()
        shutil.rmtree(folder / ".threadd")
        edit(folder / "chat.json", "original", "edited")
        edited = (folder / "chat.json").read_bytes()
        daemon.start()
        assert (texts(chat.turns()), kept(folder)) == (["edited"], [edited])


def test_files_that_cannot_be_loaded_stop_nothing_and_stay(daemon, folder):
    sample = SAMPLE.read_text()
    bad = {
        "cut.json": (sample[:200], "line"),
        "empty.json": ("", "one JSON object"),
        "package.json": ('{"name": "x"}', "not in ore's format"),
        "delta.json": (sample.replace('"text"', '"text_delta"').replace("0be", "1be"), "_delta"),
        "newer.json": ('{"id":"n","created_at":"","turns":[],"threadd":{"version":2}}', "upgrade"),
        "twin.json": (sample, "another file"),
    }
    for name, (content, _) in bad.items():
        (folder / name).write_text(content)
    (folder / "good.json").write_text(sample)
    with daemon.start().connect() as db:
        assert len(db.list().all()) == 1
        warnings = db.stats().warnings
        thread_of(db, "a namesake", id="cut")
    for name, (content, cause) in bad.items():
        assert (folder / name).read_text() == content
        assert any(name in warning and cause in warning for warning in warnings), warnings
        assert f"{name} was not loaded" in daemon.log
    assert [shown(path) for path in folder.glob("cut+*.json")] == [["a namesake"]]


@pytest.mark.slow
@pytest.mark.parametrize("point", ["after_commit", "before_mirror"])
def test_files_are_brought_back_in_step_after_a_crash(daemon, folder, point):
    with daemon.start().connect() as db:
        chat, doomed = thread_of(db, "one", id="chat"), db.create("doomed")
    for write in (
        v1.AppendRequest(thread_id=chat.id, turns=[Turn.new(said("two")).proto]),
        v1.DeleteRequest(thread_id=doomed.id),
    ):
        daemon.env["THREADD_DIE_AT"] = point
        daemon.restart()
        with daemon.connect(retry_for=0) as db, pytest.raises(threadd.Unavailable):
            db.call(write)
        assert daemon.wait() == -signal.SIGKILL
        del daemon.env["THREADD_DIE_AT"]
        daemon.start()
    with daemon.connect() as db:
        assert [info.id for info in db.list()] == ["chat"]
    assert (names(folder), shown(folder / "chat.json")) == (["chat.json"], ["one", "two"])


def test_a_file_that_cannot_be_written_is_reported_until_it_can(daemon, folder):
    with daemon.start().connect() as db:
        chat, path = thread_of(db, "one", id="chat"), folder / "chat.json"
        path.unlink()
        path.mkdir()
        chat.append(said("two"))
        assert ["out of date" in warning for warning in db.stats().warnings] == [True]
        path.rmdir()
        db.create("any write")
        assert (db.stats().warnings, shown(path)) == ([], ["one", "two"])


@pytest.mark.slow
def test_a_backup_from_another_store_gets_its_files(daemon, folder, own_daemon, tmp_path):
    with own_daemon.connect() as db:
        thread_of(db, "moved", id="chat")
        db.backup(tmp_path / "backup")
    Cli(daemon.home).piped("restore", tmp_path / "backup", "--store", f"json:{folder}")
    daemon.start()
    assert shown(folder / "chat.json") == ["moved"]


def test_ores_tree_is_loaded_with_its_branches_and_stays_a_tree(daemon, folder):
    path = saved(folder, ore_tree(), "tree.json")
    with daemon.start().connect() as db:
        assert all_texts(db) == [["q1", "a1"], ["q1", "a2", "q2"]]
        assert counts(run_import(db, path)) == (0, 0, 2, 0)
        db.thread("tree").append(said("Thanks"))
    record = json.loads(path.read_bytes())
    assert [turn.get("parent_id") for turn in record["turns"]] == [None, "q1", "a2", "q2"]
    assert (record["current_tip"], len(names(folder))) == (record["turns"][-1]["id"], 2)
