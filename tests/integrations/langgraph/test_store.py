import random
import time
import zlib
from contextlib import closing
from datetime import timedelta

import pysqlite3
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.sqlite import SqliteStore

from threadd import InvalidInput
from threadd.integrations.langgraph import ThreaddStore

LABELS = ["a", "ab", "a-b", "å%_[", "long" * 90]
FIELDS = {
    "n": [-1, 0, 1, 2.5, 10, True],
    "tag": ["a", "b", "B", "å", ""],
    "deep.n": [1, 2],
}


def embed(texts):
    return [[random.Random(zlib.crc32(t.encode()) + i).gauss() for i in range(8)] for t in texts]


INDEX = {"dims": 8, "embed": embed, "fields": ["text", "notes[*]"]}


@pytest.fixture
def store(db):
    return ThreaddStore(client=db, index=INDEX)


def generated_operation(rng, step):
    def namespace(shortest=1, labels=LABELS):
        return tuple(
            rng.choices(labels, [6, 2, *[1] * (len(labels) - 2)], k=rng.randint(shortest, 2))
        )

    def condition():
        field = rng.choice(list(FIELDS))
        wanted, name = rng.choice(FIELDS[field]), rng.choice(["eq", "ne", "gt", "gte", "lt", "lte"])
        choices = [{field: {f"${name}": wanted}}] * 3 + [{field: wanted}, {field: None}]
        return rng.choice([*choices, {field: {"$ne": None}}, {"list": [1, "x"]}, {}])

    kind, key = rng.random(), rng.choice(["k", "1", "", "k" * 500])
    if kind < 0.35:
        value = {name: rng.choice([*FIELDS[name], None]) for name in ("n", "tag")}
        value |= rng.choice([{}, {"deep": {"n": rng.randint(1, 2)}}, {"list": [1, "x"]}])
        return "put", (namespace(), key, value | {"text": f"{step}", "notes": [f"{step}a"]}), {}
    if kind < 0.55:
        return rng.choice(["get", "get", "delete"]), (namespace(), key), {}
    if kind < 0.85:
        options = {"filter": condition() | condition(), "query": rng.choice([None, f"q{step}"])}
        return "search", (namespace(0)[:1],), options | {"limit": 1000}
    paths = {
        end: namespace(0, [*LABELS, "*"]) for end in ("prefix", "suffix") if rng.random() < 0.5
    }
    window = {"limit": rng.choice([2, 100]), "offset": rng.choice([0, 0, 1])}
    return "list_namespaces", (), paths | window | {"max_depth": rng.choice([None, 1, 2])}


def plain(item):
    return item and (item.namespace, item.key, item.value)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_generated_operations_match_sqlite_store(store, seed):
    rng, hits = random.Random(seed), 0
    index = INDEX | {"text_fields": INDEX["fields"]}
    # Not every Python's own sqlite3 can load the extension for vectors.
    with closing(pysqlite3.connect(":memory:", isolation_level=None)) as connection:
        reference = SqliteStore(connection, index=index)
        for step in range(250):
            method, args, options = operation = generated_operation(rng, step)
            ours, theirs = (getattr(s, method)(*args, **options) for s in (store, reference))
            if method == "get":
                ours, theirs = plain(ours), plain(theirs)
            elif method == "search":
                assert [i.score for i in ours] == pytest.approx([i.score for i in theirs], abs=1e-5)
                ours, theirs, hits = (
                    list(map(plain, ours)),
                    list(map(plain, theirs)),
                    hits + len(ours),
                )
                if not options["query"]:  # its times are whole seconds, so its order is by chance
                    ours.sort(key=repr), theirs.sort(key=repr)
            assert ours == theirs, operation
    assert hits > 50


def test_the_last_written_comes_first_and_keeps_its_creation_time(store):
    for key in "abca":
        store.put(("notes",), key, {})
    assert [item.key for item in store.search(("notes",), offset=1, limit=1)] == ["c"]
    a, c, b = store.search(())
    assert a.created_at < b.created_at == b.updated_at < c.updated_at < a.updated_at
    assert a.created_at.utcoffset() == timedelta(0)


def test_filters_that_sqlite_store_gets_wrong(store):
    store.put(("n",), "k", {"id": 2**53 + 1, "word": "many", "user": {"name": "ada"}, "på": (1,)})
    for filter in ({"id": 2**53 + 1}, {"user": {"name": "ada"}}, {"på": {"$eq": (1,)}}):
        assert store.search(("n",), filter=filter)
    for filter in ({"id": 2**53}, {"word": {"$lt": 1}}, {"id": {"$lt": "a"}}):
        assert not store.search(("n",), filter=filter)


def test_an_item_is_found_only_by_what_it_was_last_indexed_with(store):
    def found(query):
        return [(item.key, round(item.score, 4)) for item in store.search((), query=query)]

    store.put(("n",), "k", {"text": "old", "title": "mine"})
    store.put(("n",), "k", {"text": "old", "title": "mine"}, index=["title"])
    assert found("mine") == [("k", 1)] != found("old")
    store.put(("n",), "k", {"text": "old"}, index=False)
    assert found("old") == []


def test_a_page_of_a_semantic_search_is_a_slice_of_the_whole(store):
    store.batch(
        [PutOp(("n",), str(n), {"notes": [f"{n} {i}" for i in range(5)]}) for n in range(9)]
    )
    whole = store.search((), query="q")
    assert store.search((), query="q", limit=2, offset=6) == whole[6:8] != []


def test_items_expire_unless_they_are_read(db):
    def expiry():
        return [record.expires_at for record in db.records.scan()]

    store = ThreaddStore(client=db, index=INDEX, ttl={"default_ttl": 60})
    store.put(("short",), "k", {"text": "x"}, ttl=0.001)
    store.put(("zero",), "k", {"text": "x"}, ttl=0)
    store.put(("long",), "k", {"text": "x"})
    while store.get(("short",), "k", refresh_ttl=False):
        time.sleep(0.01)
    assert store.list_namespaces() == [("long",)]
    for read in (lambda **o: store.get(("long",), "k", **o), lambda **o: store.search((), **o)):
        before = expiry()
        assert read(refresh_ttl=False)
        assert expiry() == before
        left = before[0] - store.get(("long",), "k").updated_at
        assert timedelta(minutes=60) <= left < timedelta(minutes=65)
        before = expiry()
        read()
        assert [new > old for new, old in zip(expiry(), before, strict=True)] == [True, True]
    store.put(("long",), "k", {}, ttl=None)
    assert expiry() == [None]


def test_a_batch_reads_first_and_writes_all_or_nothing(store):
    ops = [PutOp(("n",), "k", {"v": 1}), GetOp(("n",), "k"), PutOp(("n",), "k", {"v": 2})]
    assert store.batch([*ops, SearchOp(())]) == [None, None, None, []]
    with pytest.raises(InvalidInput, match="'bad' cannot be written as JSON"):
        store.batch([PutOp(("n",), "k", None), PutOp(("n",), "bad", {"v": object()})])
    assert store.get(("n",), "k").value == {"v": 2}


async def test_a_graph_remembers_with_an_async_embedder(adb):
    async def aembed(texts):
        return embed(texts)

    async def recall(state, *, store):
        await store.aput(("mia",), "seat", {"text": "window"})
        await store.aput(("mia",), "meal", {"text": "fish"})
        return {"messages": [(await store.asearch(("mia",), query="window"))[0].key]}

    builder = StateGraph(MessagesState).add_node(recall).add_edge(START, "recall")
    graph = builder.compile(store=ThreaddStore(client=adb, index=INDEX | {"embed": aembed}))
    assert (await graph.ainvoke({"messages": []}))["messages"][0].content == "seat"


def test_bad_input_is_named(db, store):
    store.put(("n",), "k", {"text": "x"})
    shorter = {"embed": lambda texts: [[1.0, 0.0]] * len(texts)}
    with pytest.raises(ValueError, match=r"\$in is no operator"):
        store.search(("none",), filter={"n": {"$in": [1]}})
    with pytest.raises(InvalidNamespaceError):
        store.batch([GetOp(("a.b",), "k")])
    with pytest.raises(InvalidInput, match="gave 2 numbers, but dims is 8"):
        ThreaddStore(client=db, index=INDEX | shorter).put(("n",), "k", {"text": "x"})
    with pytest.raises(InvalidInput, match="put the items again"):
        ThreaddStore(client=db, index=shorter).search((), query="x")
    with pytest.raises(InvalidInput, match="negative"):
        store.search((), offset=-1)
