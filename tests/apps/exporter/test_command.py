"""`threadd export`."""

import json
import stat
import uuid

import pytest
from support.clients import thread_of
from support.importing import texts, threads
from support.turns import turn


@pytest.fixture
def other(daemon):
    with daemon.connect(namespace=uuid.uuid4().hex) as client:
        yield client


def test_an_archive_goes_through_a_pipe(cli, db, other):
    fingerprint = thread_of(db, "one", id="a").info().fingerprint
    thread_of(db, "two", id="b")
    archive = cli("export", fingerprint, "a").data
    cli.piped("import", "-", "--namespace", other.namespace, input=archive)
    assert (threads(other).keys(), texts(other, "a")) == ({"a"}, ["one"])


@pytest.mark.parametrize(
    ("name", "start"), [("a.jsonl", b"{"), ("a.GZ", b"\x1f\x8b"), ("a.zst", b"\x28\xb5")]
)
def test_a_file_is_private_and_packed_by_its_name(cli, db, other, tmp_path, name, start):
    thread_of(db, "one", id="a")
    path = tmp_path / name
    assert cli("export", "--all", "-o", path, "--json").objects == [{"exported": 1, "skipped": 0}]
    assert (path.read_bytes().startswith(start), stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)
    cli("import", path, "--namespace", other.namespace)
    assert texts(other, "a") == ["one"]


def test_an_id_is_never_a_path(cli, db, tmp_path):
    ids = ["plain", "Plain", "../up", f"{tmp_path}/root", "..", "-rf", "a\0\n", "%2E."]
    ids += ["é" * 500, "é" * 501]
    for id in ids:
        db.create(id)
    folder = tmp_path / "made" / "here"
    assert (
        "Exported 10 threads" in cli("export", "--all", "--format", "ore", "-o", f"{folder}/").err
    )
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in written} == {folder}
    assert sorted(json.loads(path.read_bytes())["id"] for path in written) == sorted(ids)
    assert len({path.name.lower() for path in written if path.name[0] not in ".-"}) == len(ids)
    assert (folder / "plain.json").exists()


def test_filters_choose_threads(cli, db, other):
    thread_of(db, "one", id="a", tags=["keep"])
    thread_of(db, "two", id="b")
    assert [each["id"] for each in cli("export", "--tag", "keep", "--format", "ore").objects] == [
        "a"
    ]
    nothing = cli("export", "--tag", "absent")
    assert (len(nothing.lines), nothing.err) == (2, "Exported 0 threads.\n")


def test_a_failure_leaves_the_file_alone(cli, db, tmp_path):
    db.create("parts").append(turn("user", "No native form"))
    (path := tmp_path / "kept").write_text("before")
    assert "no thread 'absent'" in cli("export", "absent", "-o", path, status=1).err
    cli("export", "parts", "--format", "native", "-o", path, status=1)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["before"]
    assert "absent/file" in cli("export", "parts", "-o", tmp_path / "absent/file", status=1).err


def test_one_thread_that_fails_does_not_stop_the_others(cli, db):
    db.create("parts").append(turn("user", "No native form"))
    thread_of(db, "one")
    done = cli("export", "--all", "--format", "native", status=1)
    assert ("thread 'parts'" in done.err, len(done.objects)) == (True, 1)


@pytest.mark.parametrize("format", ["markdown", "native"])
@pytest.mark.slow
def test_a_terminal_gets_no_control_codes(cli, db, format):
    thread_of(db, "\x1b]0;title\x07\x9b2J", id="a")
    shown = cli.terminal("export", "a", "--format", format).out
    assert ("title" in shown, set(shown) & set("\x1b\x07\x9b")) == (True, set())


@pytest.mark.parametrize("args", [[], ["a", "--all"], ["--all", "--format", "csv"]])
def test_wrong_calls(cli, args):
    cli("export", *args, status=2)
