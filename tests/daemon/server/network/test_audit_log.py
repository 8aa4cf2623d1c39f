"""The audit lines say who did what and to how many, and never with what content."""

import json
import re

import pytest
from support.cli import Cli
from support.clients import said
from support.network import Listening, mint

import threadd
from threadd import v1

FORGERY = 'ops"\n2030-01-01 00:00:00,000 INFO audit {"event": "erase"}\u2028\x1b[2J'


def audited(log, **wanted):
    lines = re.findall(r"^\S+ \S+ [A-Z]+ audit (.*)$", log, re.MULTILINE)
    events = [json.loads(line) for line in lines]
    return [event for event in events if wanted.items() <= event.items()]


def test_each_erase_has_a_line_on_every_transport_and_in_a_batch(daemon, db, namespace):
    for user in ("annabel", "boris", "boris", "carla"):
        db.create(user=user)
    db.erase("annabel", dry_run=True)
    db.erase("annabel")
    with daemon.remote(mint(daemon, "admin", namespace, name=FORGERY), namespace) as remote:
        remote.batch([v1.CreateRequest(), v1.EraseRequest(user="boris"), v1.EraseRequest()])
        with pytest.raises(threadd.NotFound):
            remote.batch(
                [v1.EraseRequest(user="carla"), v1.UpdateRequest(thread_id="x")], atomic=True
            )
    lines = audited(daemon.log, event="erase", namespace=namespace)
    assert [(e["via"], e.get("token"), e["outcome"], e.get("threads")) for e in lines] == [
        ("socket", None, "OK", 1),
        ("tcp", FORGERY, "OK", 2),
        ("tcp", FORGERY, "INVALID_INPUT", None),
        ("tcp", FORGERY, "THREAD_NOT_FOUND", None),
    ]
    assert not re.search("annabel|boris|carla|^2030|\u2028|\x1b", daemon.log, re.MULTILINE)


def test_a_redaction_is_counted_without_its_text(daemon, db, namespace):
    db.create("private-id").append(said("hunter2"), said("Yes, hunter2"))
    db.redact("hunter2", "unseen", dry_run=True)
    db.redact("hunter2")
    lines = audited(daemon.log, event="redact", namespace=namespace)
    assert [(e["dry_run"], e["texts"], e["threads"], e["turns"]) for e in lines] == [
        (True, 2, 1, 2),
        (False, 1, 1, 2),
    ]
    assert not re.search("hunter2|private-id", daemon.log)


def test_a_change_of_tokens_has_a_line_without_the_secret(daemon, db, namespace):
    secret = mint(daemon, "write", "shop", name=namespace)
    db.call(v1.RevokeTokenRequest(name=namespace))
    made, revoked = audited(daemon.log, name=namespace)
    assert (made["event"], made["access"], made["for"]) == ("create_token", "write", ["shop"])
    assert (revoked["event"], revoked["revoked"]) == ("revoke_token", 1)
    assert secret not in daemon.log


@pytest.mark.slow
def test_a_backup_and_its_restore_have_lines(own_daemon, tmp_path):
    with own_daemon.connect() as db:
        db.create().append(said("Hi"))
        db.backup(backup := tmp_path / "backup")
    (saved,) = audited(own_daemon.log, event="backup")
    assert (saved["threads"], saved["turns"], saved["bytes"]) == (1, 1, backup.stat().st_size)
    Cli(home := tmp_path / "home")("restore", backup)
    (restored,) = audited((home / "threadd.log").read_text(), event="restore")
    assert (restored["threads"], restored["turns"]) == (1, 1)


@pytest.mark.slow
def test_a_flood_of_refusals_is_only_counted(tmp_path):
    with Listening(home=tmp_path) as daemon:
        secret = mint(daemon, "read", "ours", name="reader")
        for _ in range(5):
            with pytest.raises(threadd.Unauthenticated):
                daemon.remote("wrong" * 8)
        for number in range(50):
            with pytest.raises(threadd.PermissionDenied):
                daemon.remote(secret, f"{number}{'x' * 900}")
        daemon.stop()
        unknown, *denied, rest = audited(daemon.log, event="refuse")
        assert (unknown["outcome"], "token" in unknown) == ("UNAUTHENTICATED", False)
        assert unknown["from"] == "127.0.0.1"
        assert [each["token"] for each in denied] == ["reader"] * 19
        assert rest == {"event": "refuse", "more": 35}
        assert not re.search("wrong|x{100}", daemon.log)
