"""A store's items that belong to users."""

from datetime import timedelta

import pytest
from langgraph.store.base import PutOp

from threadd import InvalidInput
from threadd.integrations.langgraph import ThreaddStore

PATTERNS = [("memories", "{user}"), ("*", "{user}", "likes")]
HIS = [("memories", "carl"), ("memories", "carl", "trips"), ("shop", "carl", "likes")]
OTHERS = [("memories",), ("memories", "ann"), ("shop", "carl"), ("shop", "carl", "stock")]
INDEX = {"dims": 2, "embed": lambda texts: [[1, len(text)] for text in texts]}


def fill(store):
    store.batch(PutOp(namespace, "k", {"at": namespace}) for namespace in HIS + OTHERS)
    return store


def test_they_are_found_under_any_prefix_and_erased_with_their_user(db):
    store = fill(ThreaddStore(client=db, user_namespaces=PATTERNS, app="desk"))
    for prefix in {namespace[:n] for namespace in HIS + OTHERS for n in range(4)}:
        under = sorted(each for each in HIS + OTHERS if each[: len(prefix)] == prefix)
        assert sorted(item.namespace for item in store.search(prefix)) == under
        assert store.list_namespaces(prefix=prefix or None) == under
    assert db.erase("carl", app="desk").records == len(HIS)
    assert store.list_namespaces() == OTHERS
    store.delete(("memories", "ann"), "k")
    assert db.dump_user("ann").all() == []


def test_items_from_before_the_patterns_move_to_their_users(db):
    old = fill(ThreaddStore(client=db, index=INDEX))
    old.put(HIS[0], "brief", {"a": 1}, ttl=60)
    before = [item.dict() for item in old.search((), query="trips", refresh_ttl=False)]
    (expiry,) = {record.expires_at for record in db.records.scan()} - {None}
    store = ThreaddStore(client=db, index=INDEX, user_namespaces=PATTERNS)
    assert [item.dict() for item in store.search((), query="trips", refresh_ttl=False)] == before
    moved = {record.expires_at for record in db.user("carl").records.scan()} - {None}
    assert abs(max(moved) - expiry) < timedelta(minutes=1)

    old.put(HIS[0], "k", {"from": "a process without the patterns"})
    old.put(HIS[1], "k", {"from": "the same"})
    store.put(HIS[1], "k", {"from": "a later put"})
    restarted = ThreaddStore(client=db, user_namespaces=PATTERNS)
    assert [restarted.get(each, "k").value["from"] for each in HIS[:2]] == [
        "a process without the patterns",
        "a later put",
    ]
    db.erase("carl")
    assert restarted.list_namespaces() == OTHERS


@pytest.mark.parametrize("patterns", [("memories", "{user}"), [("memories",)], [("{user}",) * 2]])
def test_a_pattern_names_one_user(db, patterns):
    with pytest.raises(InvalidInput, match="user_namespaces"):
        ThreaddStore(client=db, user_namespaces=patterns)
