"""Records, erasing a user, and the warning of a thread that has another owner."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from support.languages import environment, in_all_languages, refused

from threadd import Change, v1


def keys_of(records):
    return [base64.b64decode(record["key"]) for record in records]


@in_all_languages
def test_records_are_written_together_and_read_over_pages(client, chat):
    keys = [b"k\xff" + bytes([number]) for number in range(6)]
    changes = [Change.put(key, key * 200_000) for key in [b"a", *keys]]
    written = client.write_records("chat", request=v1.WriteRecordsRequest(changes=changes))
    assert [record.value for record in chat.records.scan(b"k")] == [key * 200_000 for key in keys]

    def scan(**fields):
        return keys_of(client.scan_records("chat", request=v1.ScanRecordsRequest(**fields)))

    assert scan(range={"prefix": b"k"}) == keys
    assert scan(descending=True, limit=5) == keys[:0:-1]
    assert scan(range={"start": keys[1], "end": keys[3]}, keys_only=True) == keys[1:3]
    asked = v1.GetRecordsRequest(keys=[b"absent", *reversed(keys)])
    assert keys_of(client.get_records("chat", request=asked)) == keys[::-1]

    removal = v1.WriteRecordsRequest(changes=[Change.delete_range(b"k")], expected=[{"key": b"a"}])
    with refused("Conflict", "RECORD_MISMATCH"):
        client.write_records("chat", request=removal)
    removal.expected[0].version = int(written["version"])
    assert client.write_records("chat", request=removal)["counts"] == ["6"]


@pytest.fixture
def records(drivers, db, chat):
    """Calls a method of TypeScript's `chat.records`. `{"bytes": TEXT}` stands for bytes."""
    client = drivers("typescript").connect(environment(db))
    return lambda method, *given: client.records("chat", method=method, text=json.dumps(given))


def test_the_shorthands_of_typescript(records, chat):
    one, two = {"bytes": "one"}, {"bytes": "two"}
    version = records("put", "blå", one, {"ttlMs": 3_600_000})
    stored = chat.records.get("blå")
    assert (stored.value, str(stored.version)) == (b"one", version)
    assert timedelta(minutes=50) < stored.expires_at - datetime.now(UTC) <= timedelta(hours=1)
    assert records("put", "blå", two, {"ifAbsent": True}) is None
    with refused("Conflict"):
        records("put", "blå", two, {"expectedVersion": 0})
    records("put", "blå", two, {"expectedVersion": version})
    assert base64.b64decode(records("get", {"bytes": "blå"})["value"]) == b"two"
    assert records("getMany", ["absent", "blå"]) == [None, records("get", "blå")]

    for key in ("a1", "a2", "b", "c"):
        chat.records.put(key, b"")
    assert records("deleteRange", {"prefix": "a"}) == "2"
    assert records("delete", ["blå", "b", "absent"]) == "2"
    assert records("delete", {"bytes": "c"}) == "1"


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (["deleteRange", "a"], "must be an object"),
        (["deleteRange", {"bytes": "a"}], "must be an object"),
        (["deleteRange", {"prefx": "a"}], 'no field "prefx"'),
        (["deleteRange", {"end": ""}], "end cannot be empty"),
        (["scan", "a"], "must be an object"),
        (["put", "kept", "text"], "give bytes"),
        (["get", 1], "give bytes or text"),
        (["delete", "\ud800"], "lone surrogate"),
    ],
)
def test_javascript_changes_no_record_by_mistake(records, chat, call, complaint):
    chat.records.put("kept", b"value")
    with refused("InvalidInput", complaint):
        records(*call)
    assert chat.records.get("kept").value == b"value"


@in_all_languages
def test_erasing_a_user_in_one_app_and_in_all(client, db):
    for app, user in (("shop", "mia"), ("bank", "mia"), ("shop", "leo")):
        db.create(f"{user}@{app}", app=app, user=user)
    db.user("mia", app="bank").records.put("key", b"value")
    assert client.erase(request={"user": "mia", "app": "shop"}) == {"threads": "1"}
    assert client.erase(request={"user": "mia"}) == {"threads": "1", "records": "1"}
    assert [info.id for info in db.list()] == ["leo@shop"]


@in_all_languages
@pytest.mark.parametrize(
    ("verb", "request_"),
    [
        ("create", {"id": "ticket", "exist_ok": True}),
        ("get_by", {"key": "number", "value": "7", "create": True}),
    ],
)
def test_finding_a_thread_of_another_owner_warns(client, db, verb, request_):
    def warnings(**fields):
        assert getattr(client, verb)(request=request_ | {"fields": fields}) == "ticket"
        return client.warnings()

    db.create("ticket", user="mia", app="shop", metadata={"number": "7"})
    assert warnings() == warnings(user="mia", app="shop", title="Other") == []
    (warning,) = warnings(user="leo\x1b[2J", app="shop")
    assert all(word in warning for word in ("ticket", "user", "mia", "leo"))
    assert "\x1b" not in warning
    assert len(warnings(user="", app="bank")) == 2
    assert db.thread("ticket").info().user == "mia"
