"""Stores and files as a release wrote them: `PYTHONPATH=tests python -m release.specimens`.

Those of a released format are never made again: they are the proof that old data still opens.
"""

import json
import secrets
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from release import portable
from release.portable import AGES, NAMESPACES, as_json, logged
from support import postgres
from support.cli import Cli
from support.clients import said, stand_in_line
from support.daemons import patched
from support.damage import in_store
from support.importing import jsonl
from support.wal import daemon_without_timer

from threadd import Turn, v1
from threadd.apps.sync.folders import Folder
from threadd.apps.sync.syncer import Syncer
from threadd.common.home import Home
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.lmdb.reserve import RESERVE_FILE
from threadd.testing import Daemon

KEEP_THE_LOG = ["--log-retention", f"{AGES.days}d"]
# A minted token would otherwise expire a day after its specimen was made.
_LASTING_TOKENS = f"""
from threadd.daemon.server.auth import tokens
tokens._DAY *= {AGES.days}
"""
_NO_COLLECTOR = """
from threadd.daemon.core.gc import collector
collector.has_work = lambda txn: False
"""


def folder(version):
    return Path(__file__).with_name(f"format-{version}")


def unpacked(archive, directory):
    with tarfile.open(archive) as members:
        members.extractall(directory, filter="data")
    return directory


def pairs_in(store):
    """The keys and values of an LMDB store that no daemon serves, before any migration."""
    daemon = Daemon(store, ["--store", f"lmdb:{store}"])
    return in_store(daemon, lambda txn: list(txn.scan(b"")))


def sync(db, directory, *texts):
    """Have sync read two logs of Claude Code, `followed` and `dropped`, which say these texts."""
    (logs := directory / "logs").mkdir(exist_ok=True)
    for id in ("followed", "dropped"):
        about = {"type": "user", "sessionId": id, "timestamp": "2026-01-01T00:00:00Z"}
        uuids = [None, *(f"{id}-{text}" for text in texts)]
        records = [
            about | {"parentUuid": parent, "uuid": uuid, "message": said(text)}
            for parent, uuid, text in zip(uuids, uuids[1:], texts, strict=False)
        ]
        (logs / f"{id}.jsonl").write_text(jsonl(records))
    syncer = Syncer(db, Folder(str(logs), db.namespace), Home(directory / "unused"))
    while syncer.step():
        pass
    assert syncer.status().failures == []


def _fill_format_2(db, scratch):
    help = db.create("help", user="bo", provider="anthropic")
    help.append(said("My code is 4711-0815"), said("Noted", "assistant"), said("All of this"))
    help.annotate(2, "rating", 1)
    help.annotate(2, "review", {"tone": "curt", "n": 2**70})
    help.fork(2, id="help again").annotate(2, "rating", -1)
    help.redact("4711-0815")
    help.redact(turn=3)
    form = v1.Part(file=v1.Media(artifact_id=help.put_artifact(b"form", name="form.txt").id))
    help.enqueue(Turn.new(role="user", text="Hello?", parts=[form], id="queued"), said("Anyone?"))

    db.user("bo").records.put("preference", b"tea")
    db.app("desk").put_artifact(b"logo", name="logo.txt")
    db.put_artifact(b"terms", name="terms.txt")
    db.records.put("notice", b"closed")
    db.create("opening", app="desk").state["app:open"] = True

    sync(db, scratch, "kept", "cut")
    db.thread("dropped").delete()
    db.thread("followed").truncate(pop=1)
    sync(db, scratch, "kept", "cut", "later")  # The truncation took the bookmark away.


def _make_tokens(db):
    """Their secrets, which open nothing but the specimen."""
    made = {name: secrets.token_urlsafe(32) for name in ("plain", "confined", "revoked")}
    for name, secret in made.items():
        token = v1.Token(name=name, access="ACCESS_READ", namespaces=[db.namespace])
        if name == "confined":
            token.MergeFrom(v1.Token(user="bo", rate_limit={"calls": 1000, "period": AGES / 10**6}))
            db.call(v1.CreateTokenRequest(restricted_token=token, secret=secret, ttl=AGES))
        else:
            db.call(v1.CreateTokenRequest(token=token, secret=secret))
    db.revoke_token("revoked")
    minted = db.call(v1.MintTokenRequest(thread_id="help", ttl=AGES))
    return made | {"minted": minted.secret}


def _leave_work_undone(db):
    """What only a crash leaves: a place in line, and deletions that are yet to be collected."""
    doomed = db.create()
    doomed.append(said("doomed"))
    doomed.put_artifact(b"doomed")
    for number in range(0, 1000, 100):  # A few records would be deleted with their thread.
        puts = [{"put": {"key": b"%d" % n}} for n in range(number, number + 100)]
        db.call(v1.WriteRecordsRequest(scope={"thread_id": doomed.id}, changes=puts))
    doomed.delete()
    lease = db.call(v1.LockRequest(thread_id=db.create("wanted").id, ttl=AGES)).lease
    return lease.token, stand_in_line(db, "wanted", "patient")


def contents(db):
    """All that a specimen's namespace shows, as JSON."""
    seen = portable.contents(db)
    for id, thread in seen["threads"].items():
        thread["inbox"] = [as_json(turn) for turn in db.thread(id).inbox()]
    seen["waiting"] = [info.id for info in db.list(waiting=True)]
    seen["rated"] = [info.id for info in db.list(annotations={"rating": -1})]
    seen["by provider"] = [info.id for info in db.list(provider="anthropic", sort="created")]
    seen["bo"] = [as_json(record) for record in db.user("bo").records.scan()]
    return seen


def tokens(db):
    pages = db.stream(v1.ListTokensRequest())
    return [portable.message_as_json(token) for page in pages for token in page.tokens]


def _make(kind, store, scratch, out):
    expected, home = {}, scratch / f"{kind} home"
    home.mkdir()
    if kind == "killed":
        daemon = daemon_without_timer(home, _LASTING_TOKENS + _NO_COLLECTOR)
    else:
        daemon = patched(Daemon(home / "home"), home, _LASTING_TOKENS)
    daemon.flags = ["--store", store, *KEEP_THE_LOG]
    with daemon, daemon.connect() as default, daemon.connect(namespace="undone") as undone:
        for namespace in NAMESPACES:
            with daemon.connect(namespace=namespace) as db, db.watch() as watch:
                cursor = watch.cursor
                _fill_format_2(db, home)
                portable.fill(db)
                seen = {"cursor": cursor, "log": logged(db, cursor), "contents": contents(db)}
                expected[namespace] = seen
        expected["default"] |= {"secrets": _make_tokens(default), "tokens": tokens(default)}
        if kind == "killed":  # This leaves all the writes in the write-ahead log.
            expected["default"]["lease token"], _line = _leave_work_undone(undone)
            daemon.kill()
        if kind == "lmdb":
            command = [sys.executable, "-m", "threadd", "--address", daemon.address]
            for arguments in (["backup", "backup"], ["export", "--all", "-o", "archive.jsonl"]):
                subprocess.run([*command, *arguments], cwd=out, check=True)
    (out / f"{kind}.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


def _pack(store, out):
    with tarfile.open(out / f"{store.name}.tar.xz", "w:xz") as archive:
        archive.add(store, ".", filter=_anonymous)


def _anonymous(member):
    if Path(member.name).name == RESERVE_FILE:  # It is random filler, which a start makes again.
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    out = folder(FORMAT_VERSION)
    out.mkdir()
    with tempfile.TemporaryDirectory() as directory, postgres.Server() as server:
        scratch = Path(directory)
        for kind, engine in (("lmdb", "lmdb"), ("killed", "lmdb"), ("json", "json")):
            _make(kind, f"{engine}:{scratch / kind}", scratch, out)
            _pack(scratch / kind, out)
        restore = ["restore", out / "backup", "--store", f"lmdb:{scratch / 'restoring'}"]
        Cli(scratch / "home").piped(*restore, env={"THREADD_DIE_AT": "while_restoring"}, status=-9)
        _pack(scratch / "restoring", out)
        _make("postgres", url := server.fresh_database(), scratch, out)
        dump = [postgres.programs() / "pg_dump", "--format=custom", "--no-owner", url]
        (out / "postgres.dump").write_bytes(subprocess.check_output(dump))


if __name__ == "__main__":
    main()
