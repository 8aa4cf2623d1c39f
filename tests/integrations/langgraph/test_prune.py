from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint
from support.graphs import CHAT, STATES, Delta, chain, held, history, say, shown

from threadd.integrations.langgraph import ThreaddSaver
from threadd.testing import Daemon

every_state = pytest.mark.parametrize("state", STATES)


def run(id):
    return {**CHAT, "metadata": {"run_id": id}}


@pytest.mark.slow
@every_state
def test_a_pruned_thread_keeps_its_messages_and_goes_on(db, saver, state):
    graph = chain(saver, state=state)
    for count, text in enumerate("abcd", 1):  # past a DeltaChannel's first snapshot
        say(graph, text)
        ThreaddSaver(client=db).prune(["chat"])
        assert len(history(graph)) == 1
        expected = list("aAbBcCdD"[: 2 * count])
        assert held(chain(ThreaddSaver(client=db), state=state)) == shown(db) == expected


def test_a_delta_channel_survives_a_prune_after_a_copy_of_its_checkpoint(saver):
    graph = chain(saver, state=Delta)
    say(graph, "a")
    graph.update_state(graph.get_state(CHAT).config, None, as_node="__copy__")
    saver.prune(["chat"])
    assert held(graph) == ["a", "A"]


@every_state
def test_pruning_frees_what_only_the_pruned_checkpoints_used(saver, stored, state):
    graph = chain(saver, state=state)
    say(graph, "kept")
    start = graph.get_state(CHAT).config
    say(graph, "zebra")
    graph.update_state(start, {"messages": [RemoveMessage("kept")]})
    assert stored("ZEBRA") == 1
    saver.prune(["chat"])
    assert (stored("ZEBRA"), stored("zebra"), stored("KEPT")) == (0, 0, 1)


def test_the_last_input_is_freed_with_its_message(saver, stored):
    graph = chain(saver)
    say(graph, "zebra")
    graph.update_state(CHAT, {"messages": [RemoveMessage("zebra"), RemoveMessage("re:zebra")]})
    saver.prune(["chat"])
    assert stored("zebra") == 0


def test_what_another_saver_pruned_is_stored_again(db, saver):
    def put(text):
        saver.put(CHAT, {**empty_checkpoint(), "channel_values": {"text": text * 500}}, {}, {})

    put("a"), put("b")
    ThreaddSaver(client=db).prune(["chat"])
    put("a")
    assert ThreaddSaver(client=db).get(CHAT)["channel_values"] == {"text": "a" * 500}


@pytest.mark.slow
@every_state
def test_pruning_beside_a_running_graph_loses_nothing(db, saver, state):
    pruner = ThreaddSaver(client=db)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(say, chain(saver, state=state), *"abcd")
        while not running.done():
            pruner.prune(["chat"])
        running.result()
    assert held(chain(ThreaddSaver(client=db), state=state)) == shown(db) == list("aAbBcCdD")


def test_a_listing_skips_what_is_pruned_meanwhile(db, saver):
    say(chain(saver), "a", "b")
    listing = saver.list(CHAT)
    next(listing)
    saver.prune(["chat"])
    assert list(listing) == []


@every_state
def test_deleting_runs(db, saver, stored, state):
    graph = chain(saver, state=state)
    for text in ("a", "b", "zebra"):
        say(graph, text, config=run(text))
    saver.delete_for_runs(["a", "zebra"])
    assert {found.metadata["run_id"] for found in saver.list(CHAT)} == {"b"}
    assert held(graph) == shown(db) == list("aAbB")
    assert stored("zebra") == 0
    say(graph, "c", config=run("c"))
    assert held(graph) == shown(db) == list("aAbBcC")
    saver.delete_for_runs(["b", "c"])
    assert (saver.get(CHAT), shown(db)) == (None, [])
    assert [record.key for record in db.thread("chat").records.scan()] == [
        b"lg/E",
        b"lg/L",
        b"lg/T",
    ]


def test_only_a_graphs_thread_is_deleted(db, saver):
    say(chain(saver), "a")
    db.create("imported")
    for id in ("chat", "imported", "missing"):
        saver.delete_thread(id)
    assert [info.id for info in db.list()] == ["imported"]


@pytest.mark.slow
@every_state
def test_commits_and_prunes_past_the_limit_on_items_go_in_stages(state):
    def count(table):
        return len(db.thread("chat").records.scan(f"lg/{table}").all())

    with Daemon(flags=["--max-request-items", "40"]) as daemon, daemon.connect() as db:
        graph = chain(saver := ThreaddSaver(client=db), state=state)
        graph.invoke({"messages": [("user", f"m{number}") for number in range(60)]}, CHAT)
        for text in "abcdefghijklmnop":
            say(graph, text)
        before = held(graph)
        assert count("c") > 40
        saver.prune(["chat"])
        assert len(history(graph)) == 1
        say(graph, "z")
        assert len(before) == 61 + 32
        assert held(chain(ThreaddSaver(client=db), state=state)) == shown(db) == [*before, "z", "Z"]
