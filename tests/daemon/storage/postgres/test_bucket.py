"""Artifacts in S3-compatible storage, on a real server."""

import hashlib
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import pytest
from support import postgres
from support.cli import COMMAND
from support.erased import check_erased, new_secret

import threadd
from threadd.common.limits import MIB, PAGE_BYTES
from threadd.daemon.storage import placement
from threadd.daemon.storage.bucket import Bucket
from threadd.daemon.storage.postgres import PostgresEngine
from threadd.testing import Daemon

# Sizes at which a piece ends, and one at which boto3's own uploader would use several parts.
CONTENTS = [os.urandom(size) for size in (0, 1, PAGE_BYTES, 2 * PAGE_BYTES + 1, 9 * MIB)]
IN_DATABASE = ["--artifacts-in", "database"]


class Site:
    """A database, a bucket, and the daemons that a test starts on them."""

    def __init__(self, stack, url, server, bucket):
        self._stack, self.url, self.server, self.bucket = stack, url, server, bucket
        self.flags = ["--bucket", f"s3://{bucket}/chats"]

    def start(self, flags, **env):
        daemon = Daemon(flags=["--store", self.url, *flags], env=self.server.env | env)
        self._stack.enter_context(daemon)
        self._stack.callback(self._check_log, daemon)
        return daemon

    def client(self, daemon, **options):
        return self._stack.enter_context(daemon.connect(**options))

    def objects(self):
        """The bytes of every version by its key, without the stores' markers."""
        found = self.server.contents(self.bucket)
        return [(key, data) for key, data in found if not key.endswith("/store")]

    def in_bucket(self):
        return sorted(data for _, data in self.objects())

    def in_database(self):
        [(count,)] = postgres.sql(
            self.url, "select count(distinct sha256) from threadd.blob_pieces"
        )
        return count

    def _check_log(self, daemon):
        daemon.stop()
        for unwanted in ("Traceback", self.server.access_key, self.server.secret_key):
            assert unwanted not in daemon.log, daemon.log


@pytest.fixture
def new_site(postgres_server, s3_server):
    with ExitStack() as stack:

        def make(bucket=None, versioned=False):
            bucket = bucket or s3_server.fresh_bucket(versioned)
            return Site(stack, postgres_server.fresh_database(), s3_server, bucket)

        yield make


@pytest.fixture
def site(new_site):
    return new_site()


def put_all(db, contents=CONTENTS):
    chat = db.thread("t", create=True)
    for number, data in enumerate(contents):
        chat.put_artifact(data, name=str(number), opaque=True)


def get_all(db, contents=CONTENTS):
    return [db.thread("t").get_artifact(name=str(number)) for number in range(len(contents))]


def test_artifacts_are_stored_once_in_the_bucket_and_read_from_any_daemon(site):
    here, there = (site.client(site.start(site.flags)) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        list(pool.map(put_all, (here, there)))
    put_all(here)
    assert get_all(here) == get_all(there) == CONTENTS
    assert (site.in_bucket(), site.in_database()) == (sorted(CONTENTS), 0)
    assert not there.verify()
    assert site.server.access_key not in str(here.stats())


@pytest.mark.parametrize("versioned", [False, True])
def test_erased(new_site, versioned):
    site, secret = new_site(versioned=versioned), new_secret()
    daemon = site.start(site.flags)
    db = site.client(daemon)
    db.thread("kept", create=True).put_artifact(b"kept")
    put_all(db, [secret.encode(), secret.encode() + CONTENTS[-1]])
    for key, data in site.objects():  # A retried PUT leaves a second version.
        if secret.encode() in data:
            site.server.client.put_object(Bucket=site.bucket, Key=key, Body=data)
    assert len(site.objects()) == (5 if versioned else 3)
    db.thread("t").delete()
    db.compact()
    assert site.in_bucket() == [b"kept"], "ERASED"
    assert "DeleteMarkers" not in site.server.client.list_object_versions(Bucket=site.bucket)
    assert "Uploads" not in site.server.client.list_multipart_uploads(Bucket=site.bucket)
    check_erased([secret], daemon.home)


@pytest.mark.parametrize("point", ["after_object_upload", "before_reference"])
def test_an_upload_that_a_crash_cut_short_is_erased(site, point):
    dying = site.start(site.flags, THREADD_DIE_AT=point)
    with pytest.raises(threadd.Unavailable):
        put_all(site.client(dying, retry_for=0), [b"orphan"])
    dying.wait()
    assert site.in_bucket() == [b"orphan"]
    site.client(site.start(site.flags)).compact()
    assert site.in_bucket() == [], "ERASED"


def test_a_put_that_arrives_after_its_erasure_is_erased_again(site):
    db = site.client(site.start(site.flags))
    put_all(db, [b"late"])
    [(key, data)] = site.objects()
    db.thread("t").delete()
    db.compact()
    site.server.client.put_object(Bucket=site.bucket, Key=key, Body=data)
    postgres.sql(site.url, "update threadd.objects set began_at = began_at - interval '2 hours'")
    db.compact()
    assert site.in_bucket() == [], "ERASED"
    assert postgres.sql(site.url, "select from threadd.objects") == []


def test_damage_is_found_and_an_upload_repairs_it(site):
    db, contents = site.client(site.start(site.flags)), [b"changed", b"removed"]
    put_all(db, contents)
    keys = {data: {"Bucket": site.bucket, "Key": key} for key, data in site.objects()}
    site.server.client.put_object(**keys[b"changed"], Body=b"chanced")
    site.server.client.delete_object(**keys[b"removed"])
    for name, problem in (("0", "fails its checksum"), ("1", "is missing")):
        with pytest.raises(threadd.Error, match=problem) as caught:
            db.thread("t").get_artifact(name=name)
        assert caught.value.reason == "DAMAGED"
    assert len(db.verify()) == 2
    put_all(db, contents)
    assert not db.verify()
    assert get_all(db, contents) == site.in_bucket() == contents


def test_a_backup_holds_the_artifacts_and_two_stores_share_a_bucket(site, new_site, tmp_path):
    db = site.client(site.start(site.flags))
    put_all(db)
    assert db.backup(tmp_path / "backup").artifacts == len(CONTENTS)
    other = new_site(site.bucket)
    restore = [*COMMAND, "restore", tmp_path / "backup", "--store", other.url, *other.flags]
    env = os.environ | site.server.env | {"THREADD_HOME": str(tmp_path / "home")}
    subprocess.run(restore, env=env, check=True)
    assert (site.in_bucket(), other.in_database()) == (sorted(2 * CONTENTS), 0)
    db.thread("t").delete()
    db.compact()
    assert site.in_bucket() == sorted(CONTENTS)
    assert get_all(other.client(other.start(other.flags))) == CONTENTS


def test_a_copy_of_the_database_erases_nothing_until_it_owns_the_folder(
    site, new_site, postgres_server
):
    contents = [b"first", b"second"]
    original = site.start(site.flags)
    put_all(site.client(original), contents)
    original.stop()
    copy = new_site(site.bucket)
    [[(source,)], [(target,)]] = (
        postgres.sql(each.url, "select current_database()") for each in (site, copy)
    )
    postgres_server.sql(f"drop database {target}")
    postgres_server.sql(f"create database {target} template {source}")

    daemon = copy.start(copy.flags)
    assert "this database is a copy" in daemon.log
    db = copy.client(daemon)
    assert get_all(db, contents) == contents
    db.thread("t").delete()
    with pytest.raises(threadd.Error, match="this database is a copy") as refusal:
        db.compact()
    assert get_all(site.client(original.start()), contents) == contents
    assert "this database is a copy" not in original.log

    postgres.sql(copy.url, str(refusal.value).split("`")[1])
    db.compact()
    assert site.in_bucket() == [], "ERASED"


def test_compact_moves_artifacts_to_the_bucket_and_back(site):
    early = site.client(site.start([]), retry_for=0)
    put_all(early)
    to_bucket = site.client(site.start(site.flags))
    to_database = site.client(site.start(site.flags + IN_DATABASE))

    def read_while(moving):
        while not moving.done():
            assert get_all(to_bucket) == CONTENTS
        moving.result()

    with ThreadPoolExecutor() as pool:
        read_while(pool.submit(to_bucket.compact))
        assert (site.in_bucket(), site.in_database()) == (sorted(CONTENTS), 0)
        # A daemon that was running already says what it lacks, and does not report damage.
        with pytest.raises(threadd.Unavailable, match="start this daemon with --bucket s3://"):
            get_all(early)
        read_while(pool.submit(to_database.compact))
    assert (site.in_bucket(), site.in_database()) == ([], len(CONTENTS))
    assert get_all(site.client(site.start([]))) == CONTENTS
    to_bucket.thread("t").put_artifact(b"again")
    assert site.in_bucket() == [b"again"]


def test_a_daemon_without_the_stores_bucket_does_not_start(site):
    with pytest.raises(threadd.Error, match=r"s3://absent refused PutObject \(\w+\)"):
        site.start(["--bucket", "s3://absent"], AWS_SECRET_ACCESS_KEY="wrong")
    site.start(site.flags).stop()
    for flags in ([], ["--bucket", f"s3://{site.server.fresh_bucket()}/chats"]):
        with pytest.raises(threadd.Error, match=f"start this daemon with {' '.join(site.flags)}"):
            site.start(flags)
    [(marker, _)] = site.server.contents(site.bucket)
    site.server.client.delete_object(Bucket=site.bucket, Key=marker)
    with pytest.raises(threadd.Error, match="does AWS_ENDPOINT_URL name the right server"):
        site.start(site.flags)


@pytest.mark.parametrize("fault", ["closed", "denied"])
def test_a_bucket_that_refuses_fails_only_what_needs_it(site, fault, tmp_path):
    sound = site.start(site.flags)
    put_all(site.client(sound), [b"first"])
    sound.stop()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env, problem = {
            "closed": (
                {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{closed.getsockname()[1]}"},
                "cannot be reached",
            ),
            "denied": ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "refused"),
        }[fault]
        daemon = site.start(site.flags, **env)
        db = site.client(daemon, retry_for=0)
        chat = db.thread("t")
        calls = [
            lambda: chat.get_artifact(name="0"),
            lambda: chat.put_artifact(b"second"),
            db.verify,
            lambda: db.backup(tmp_path / "backup"),
        ]
        with ThreadPoolExecutor() as pool:
            for call in [pool.submit(call) for call in calls]:
                with pytest.raises(threadd.Unavailable, match=f"the bucket s3://.* {problem}"):
                    call.result()
        chat.append({"role": "user", "content": "still here"})
        chat.delete()
        with pytest.raises(threadd.Unavailable, match="the bucket"):  # It cannot promise ERASED.
            db.compact()
    site.client(sound.start()).compact()
    assert site.in_bucket() == [], "ERASED"


def test_a_bucket_that_hangs_holds_up_nothing_else(site):
    daemon = site.start(site.flags)
    db, impatient = site.client(daemon, timeout=120, retry_for=120), site.client(daemon, timeout=2)
    put_all(db, [b"first"])
    chat = db.thread("t")
    with ThreadPoolExecutor(64) as pool, site.server.frozen():
        # These are more than the daemon has threads, of any kind.
        reads = [pool.submit(chat.get_artifact, name="0") for _ in range(48)]
        with pytest.raises(threadd.Unavailable):
            impatient.thread("t").put_artifact(b"given up")
        chat.append({"role": "user", "content": "ferry"})
        assert [hit.thread.id for hit in db.search("ferry")] == ["t"]
        assert db.stats().threads == 1
        assert not any(read.done() for read in reads)
        with pytest.raises(threadd.Unavailable, match="does not answer"):
            site.client(daemon, timeout=120, retry_for=0).verify()
    assert {read.result() for read in reads} == {b"first"}
    chat.delete()
    db.compact()
    assert site.in_bucket() == [], "ERASED"


@pytest.fixture
async def blobs(site, tmp_path, monkeypatch):
    """The blobs of two engines, by where each puts new ones."""
    for name, value in site.server.env.items():
        monkeypatch.setenv(name, value)
    async with AsyncExitStack() as stack:
        blobs = {}
        for where in ("database", "bucket"):
            engine = PostgresEngine(site.url, tmp_path / where)
            stack.push_async_callback(engine.close)
            await placement.apply(engine, placement.Placement.parse(site.flags[1], where))
            blobs[where] = engine.blobs
        yield blobs


async def settle(blobs):
    await blobs.settle(lambda stage: lambda done, total: None)


async def test_a_read_follows_a_blob_that_is_moved_under_it(site, blobs, tmp_path):
    content = CONTENTS[-1]
    (upload := tmp_path / "upload").write_bytes(content)
    sha256 = hashlib.sha256(content).digest()
    await blobs["database"].keep(sha256, upload)
    pieces = blobs["database"].read(sha256)
    read = await anext(pieces)
    for where, objects in (("bucket", 1), ("database", 0)):
        await settle(blobs[where])
        assert len(site.objects()) == objects
        read += await anext(pieces)
    assert read + b"".join([piece async for piece in pieces]) == content


async def test_an_upload_that_arrives_after_the_store_left_its_bucket_is_erased(
    site, blobs, tmp_path, monkeypatch
):
    put = Bucket.put

    async def put_late(*arguments):
        await settle(blobs["database"])
        await put(*arguments)

    monkeypatch.setattr(Bucket, "put", put_late)
    (upload := tmp_path / "upload").write_bytes(b"late")
    with pytest.raises(threadd.Unavailable, match="put it again"):
        await blobs["bucket"].keep(hashlib.sha256(b"late").digest(), upload)
    await settle(blobs["database"])
    assert site.in_bucket() == [], "ERASED"
    assert postgres.sql(site.url, "select url from threadd.bucket") == []
