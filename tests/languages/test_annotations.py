"""Annotations, and the threads that are listed by them."""

import json

import pytest
from support.clients import said
from support.languages import in_all_languages, refused

import threadd

pytestmark = in_all_languages

VALUES = [1, "1", None, False, 2**63 + 12345, {"__proto__": ['<"blå\\', 0.1]}]


def annotations(chat):
    return [turn.annotations for turn in chat.turns()]


def test_they_change_without_the_lease_and_are_watched(client, chat):
    chat.append(said("Hi"), threadd.Turn.new({"role": "assistant", "content": "Hello"}, id="1"))
    head = chat.info().head
    with chat.lock():
        client.watch("chat")
        client.annotate("chat", request={"turn_id": "1", "values": {"rating": "-1"}})
        assert client.next()["annotated"] == {
            "seq": "2",
            "names": ["rating"],
            "values": {"rating": "-1"},
        }
        client.annotate("chat", request={"turn": 1, "values": {"__proto__": "true"}})
        assert annotations(chat) == [{"__proto__": True}, {"rating": -1}]
        client.annotate("chat", request={"turn": 2, "delete_names": ["rating"]})
        assert annotations(chat) == [{"__proto__": True}, {}]
    assert chat.info().head == head
    with refused("NotFound"):
        client.annotate("chat", request={"turn_id": "absent", "values": {"rating": "1"}})


@pytest.mark.parametrize("value", VALUES, ids=json.dumps)
def test_a_value_is_read_written_and_listed_exactly(client, db, chat, value):
    other = db.create("other")
    for thread, label in ((chat, value), (other, 2**63 + 12346)):
        thread.append(said("Hi"))
        thread.annotate(1, "label", label)
    client.copy_annotation("chat", seq=1, key="label", text="copy")
    assert json.dumps(annotations(chat)[0]["copy"]) == json.dumps(value), "EXACT"
    assert client.list_alike("chat", seq=1, key="label") == ["chat"]
    (listed,) = client.list(request={"filter": {"annotated": ["copy"]}})
    assert listed["id"] == "chat"
