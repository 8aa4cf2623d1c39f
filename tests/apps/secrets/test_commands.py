"""`secrets` and `export --redact-secrets`."""

import json
import random
import string
import uuid

import msgpack
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.clients import said
from support.importing import run_import, texts, threads

from threadd import v1
from threadd.apps.exporter import FORMATS
from threadd.apps.secrets import Detector, scan

pytestmark = pytest.mark.slow

CARD = "4111 1111 1111 1111"


def noise(length, seed):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def key(seed):
    """It is made here, so that no scanner takes this file for a leak."""
    return f"sk-ant-api03-{noise(93, seed)}AA"


def dumped(db):
    return [entry for page in db.stream(v1.DumpRequest(all=True)) for entry in page.entries]


@pytest.fixture
def planted(db):
    """The secrets, with one in each kind of place."""
    chat = db.create("chat", user="ann", state={"key": key(1)}, metadata={"note": key(2)})
    call = {"name": "sh", "arguments": json.dumps({"cmd": f"echo\n{key(3)}\n"})}
    chat.append(
        said(f"Use {key(0)} please"),
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "c", "content": f"card {CARD}"},
    )
    chat.fork(id="retry")
    chat.annotate(2, "note", key(4))
    chat.records.put("packed", msgpack.packb({"messages": [key(5)]}))
    chat.enqueue(said(key(6)))
    db.user("ann", app="shop").records.put("memory", json.dumps({"text": key(7)}).encode())
    return [CARD, *(key(seed)[13:40] for seed in range(8))]


def test_each_is_listed_masked_with_its_place(cli, planted):
    listed = cli("secrets", "--user", "ann")
    assert [row for row in listed.rows if row[0] != "retry"] == [
        ["chat", "fields", "anthropic-api-key", "sk-a…"],
        ["chat", "state", "anthropic-api-key", "sk-a…"],
        ["chat", "1", "anthropic-api-key", "sk-a…"],
        ["chat", "2", "anthropic-api-key", "sk-a…"],
        ["chat", "3", "card-number", "…1111"],
        ["chat", "records", "anthropic-api-key", "sk-a…"],
        ["chat", "annotations", "anthropic-api-key", "sk-a…"],
        ["chat", "inbox", "anthropic-api-key", "sk-a…"],
        ["user 'ann' of app 'shop'", "records", "anthropic-api-key", "sk-a…"],
    ]
    found = cli("secrets", "chat", "--json", "--skip-rule", "anthropic-api-key")
    assert [(each["seq"], each["masked"]) for each in found.objects] == [(3, "…1111")]
    assert not any(secret in listed.out + listed.err + found.out for secret in planted)
    assert "no rule is named" in cli("secrets", "--skip-rule", "typo", status=1).err


def test_they_are_redacted_only_after_a_yes(cli, db, planted):
    before = dumped(db)
    assert "pass --yes" in cli("secrets", "--redact", status=2).err
    cli.terminal("secrets", "--redact", typed="n\n", status=1)
    assert dumped(db) == before
    cli("secrets", "--redact", "--yes")
    assert not any(secret in str(dumped(db)) for secret in planted)
    assert texts(db, "retry")[0] == "Use [REDACTED] please"


def test_a_short_password_does_not_take_the_word_along(cli, db):
    pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    address = "postgres://shop:Tr0ub4dor@db.corp.internal:5432/shop"
    db.create("chat").append(said(f"Try {address}"), said("Tr0ub4dor sings"), said(pem.decode()))
    cli("secrets", "--redact", "--yes")
    tried, sings, private = texts(db, "chat")
    assert ("Tr0ub4dor" in tried, sings, private.strip()) == (
        False,
        "Tr0ub4dor sings",
        "[REDACTED]",
    )


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_masked_and_the_store_is_not(cli, db, planted, format):
    before = dumped(db)
    exported = cli("export", "--all", "--format", format, "--redact-secrets")
    assert "Use [REDACTED] please" in exported.out
    assert not any(secret in exported.out for secret in [*planted, "sk-ant"])
    assert format == "markdown" or exported.objects
    assert dumped(db) == before


def test_examples_are_masked(cli, planted):
    options = "--examples", "evaluation", "--annotated", "note", "--redact-secrets"
    exported = cli("export", *options)
    assert (len(exported.objects), "sk-ant" in exported.out) == (1, False)


def test_a_masked_archive_can_be_imported(cli, daemon, db, planted, tmp_path):
    cli("export", "--all", "--redact-secrets", "-o", archive := tmp_path / "archive")
    with daemon.connect(namespace=uuid.uuid4().hex) as other:
        assert run_import(other, archive).notices == []
        assert threads(other).keys() == threads(db).keys()
        assert not any(secret in str(dumped(other)) for secret in planted)


def test_an_artifact_is_named_since_it_cannot_be_rewritten(cli, db):
    db.create("chat").put_artifact(f"KEY={key(0)}\n".encode(), name=".env")
    assert cli("secrets").rows == [["chat", "artifact", "anthropic-api-key", "sk-a…"]]
    assert "not masked in an artifact" in cli("export", "--all", "--redact-secrets", status=1).err


def test_real_conversations_raise_no_false_alarm(db, shared_data):
    folders = "openai-chat", "claude-code", "codex", "chatgpt", "sharegpt"
    run_import(db, *(shared_data / folder for folder in folders))
    entries, detector = dumped(db), Detector()
    assert list(scan(detector, entries)) == []
    # So that finding nothing proves something, every hundredth turn gets a key.
    turns = [entry.turn.turn for entry in entries if entry.HasField("turn")][::100]
    for seed, turn in enumerate(turns):
        turn.parts.add(text=f"Use {key(seed)} for it.")
    assert len(list(scan(detector, entries))) == len(turns) > 90
