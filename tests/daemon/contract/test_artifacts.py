"""Put, Get, List and Release."""

import hashlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import refused, thread_of
from support.images import KINDS, picture
from support.turns import file, turn

from threadd import v1

GONE = "ARTIFACT_NOT_FOUND"


def names(owner):
    return [reference.name for reference in owner.artifacts()]


@pytest.mark.parametrize("data", [b"", b"\0\xff", bytes(range(256)) * 9000], ids=len)
def test_bytes_come_back_by_id_name_and_short_code(db, data):
    chat = db.create()
    put = chat.put_artifact(data, name="../a b", tool_call_id="call_1")
    assert (put.size, put.sha256) == (len(data), hashlib.sha256(data).hexdigest())
    assert (put.name, put.tool_call_id, put.width) == ("../a b", "call_1", 0)
    assert chat.get_artifact(put.id) == chat.get_artifact(name="../a b") == data
    assert db.get_artifact(short_code=put.short_code) == data
    assert [listed.proto for listed in chat.artifacts()] == [put.proto]


@pytest.mark.parametrize(
    ("data", "options", "media_type"),
    [
        (b"words", {}, "text/plain"),
        (b"\xff\0", {}, "application/octet-stream"),
        (b"%PDF-1.7", {}, "application/pdf"),
        (b"a,b", {"name": "table.CSV"}, "text/csv"),
        (b"a", {"name": "a.png", "media_type": "Text/X-Odd; v=A"}, "text/x-odd; v=A"),
        (b"<svg/>", {"name": "a.svg"}, "image/svg+xml"),
        (picture(), {"opaque": True, "media_type": "image/png"}, "application/octet-stream"),
    ],
)
def test_any_type_of_file(db, data, options, media_type):
    put = db.put_artifact(data, **options)
    assert (put.media_type, put.width) == (media_type, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_is_what_its_content_says(db, kind):
    for claim in (None, "image/png", "text/html"):
        put = db.put_artifact(picture(kind), media_type=claim)
        assert (put.media_type, put.width, put.height) == (f"image/{kind}", 30, 20)
    assert db.put_artifact(picture(kind), opaque=True).id != put.id


def test_what_is_refused_leaves_no_reference(db):
    for data, options, naming in (
        (b"<html>", {"name": "cat.JPG"}, "opaque"),
        (b"<html>", {"media_type": "IMAGE/PNG; q=1"}, "opaque"),
        (picture()[:-30], {}, "cut short"),
        (b"a", {"media_type": "text/plain\r\nSet-Cookie: a"}, "media_type"),
        (b"a", {"short_code": "1234"}, "short_code"),
    ):
        with refused("INVALID_INPUT", naming):
            db.put_artifact(data, **options)
    with refused("INVALID_INPUT", "size is 5, but 2"):
        db.call(v1.PutArtifactRequest(scope=v1.Scope(namespace=True), data=b"ab", size=5))
    with refused("INVALID_INPUT", "scope"):
        db.call(v1.PutArtifactRequest(data=b"ab"))
    with refused("THREAD_NOT_FOUND"):
        db.thread("absent", check=False).put_artifact(b"a")
    assert names(db) == []


def test_only_an_owner_that_refers_to_it_reaches_it(db, daemon):
    mine, other = db.create(), db.create()
    put = mine.put_artifact(b"secret", name="a")
    for stranger in (other, db, db.app(""), db.user("")):
        with refused(GONE):
            stranger.get_artifact(put.id)
        with refused(GONE):
            stranger.get_artifact(name="a")
    with refused(GONE):
        other.append(turn("user", file(artifact_id=put.id)))
    with daemon.connect(namespace=uuid.uuid4().hex) as elsewhere, refused(GONE):
        elsewhere.get_artifact(short_code=put.short_code)


def test_a_name_gives_its_newest_and_a_repeat_adds_nothing(db):
    first = db.put_artifact(b"1", name="a")
    assert db.put_artifact(b"1", name="a").proto == first.proto
    db.put_artifact(b"2", name="a")
    db.put_artifact(b"1", name="a")
    assert (names(db), db.get_artifact(name="a")) == (["a"] * 3, b"1")
    assert db.release_artifact(first.id) == 2
    assert db.get_artifact(name="a") == b"2"


def test_once(db):
    chat = db.create()
    first = chat.put_artifact(b"1", name="a", request_id="r")
    chat.release_artifact(first.id)
    assert chat.put_artifact(b"1", name="a", request_id="r").proto == first.proto
    assert names(chat) == []
    with refused("REQUEST_ID_REUSED"):
        chat.put_artifact(b"2", name="a", request_id="r")
    chat.delete()
    assert chat.put_artifact(b"1", name="a", request_id="r").proto == first.proto


def test_references_follow_forks_and_a_short_code_lasts_as_long_as_one(db):
    chat = thread_of(db, "one")
    early = chat.put_artifact(b"early", name="early")
    chat.append(turn("user", file(artifact_id=early.id)))
    late = chat.put_artifact(b"late", name="late")
    short, whole = chat.fork(at=1), chat.fork()
    assert (names(short), names(whole)) == (["early"], ["early", "late"])

    chat.delete()
    short.delete()
    whole.release_artifact(early.id)
    whole.release_artifact(late.id)
    assert whole.get_artifact(early.id) == db.get_artifact(short_code=early.short_code) == b"early"
    whole.truncate(keep=1)
    for gone in (early, late):
        with refused(GONE):
            db.get_artifact(short_code=gone.short_code)


def test_a_short_code_is_kept_only_if_it_is_free(db):
    code = "ab" * 12
    assert db.put_artifact(b"1", short_code=code).short_code == code
    assert db.put_artifact(b"2", short_code=code).short_code != code
    assert db.get_artifact(short_code=code) == b"1"


def test_a_long_listing_resumes(db):
    put = db.put_artifact(b"a")
    entries = [v1.Entry(reference=v1.ArchivedReference(artifact=put.proto)) for _ in range(1100)]
    for number, entry in enumerate(entries):
        entry.reference.artifact.name = str(number)
        entry.reference.artifact.created_at.seconds += 1 + number
    scope = v1.Scope(app="a")
    db.call(v1.LoadRequest(scope=scope, entries=entries))
    first, second = db.stream(v1.ListArtifactsRequest(scope=scope))
    assert names(db.app("a")) == [str(number) for number in range(1100)]
    resumed = v1.ListArtifactsRequest(scope=scope, resume_token=first.resume_token)
    assert list(db.stream(resumed)) == [second]
    resumed.scope.app = "b"
    with refused("INVALID_INPUT", "resume_token"):
        db.stream(resumed)


def test_a_put_racing_a_delete_never_loses_the_file(db):
    data = uuid.uuid4().bytes

    def put_read_and_drop(name):
        owner = db.app(name)
        for _ in range(12):
            put = owner.put_artifact(data)
            assert owner.get_artifact(put.id) == data
            owner.release_artifact(put.id)

    with ThreadPoolExecutor() as pool:
        list(pool.map(put_read_and_drop, "ab"))
