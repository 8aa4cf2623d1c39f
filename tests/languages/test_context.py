"""The options of Context."""

import json

from support.clients import said
from support.languages import in_all_languages, refused

from threadd import v1

pytestmark = in_all_languages


def context(client, **options):
    return client.context("chat", request={"format": "anthropic", **options})


def messages(reply):
    return json.loads(reply["request"])["messages"]


def test_a_stable_window_moves_in_steps(client, chat):
    chat.append(*(said(f"Message {number}") for number in range(50)))
    starts = {False: set(), True: set()}
    for number in range(50, 60):
        chat.append(said(f"Message {number}"))
        for stable, seen in starts.items():
            reply = context(client, max_turns=50, stable=stable)
            assert json.loads(reply["request"]) == chat.context(
                "anthropic", max_turns=50, stable=stable
            )
            seen.add(messages(reply)[0]["content"][0]["text"])
    assert len(starts[False]) == 10
    assert len(starts[True]) <= 2


def test_cache_marks(client, chat):
    chat.append(said("Hi"))
    assert "cache_control" not in context(client)["request"]
    (message,) = messages(context(client, cache="1h"))
    assert message["content"][-1]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    with refused("InvalidInput", "5m"):
        context(client, cache="true")


def test_a_last_word_of_the_assistant_is_reported_or_followed(client, chat):
    chat.append(said("Hi"), {"role": "assistant", "content": "Hello"})
    assert context(client)["ends_with_assistant"]
    closed = context(client, end_with_user=True)
    assert (messages(closed)[-1]["role"], "ends_with_assistant" in closed) == ("user", False)


def test_thinking_is_kept_if_its_turn_records_the_window(client, chat):
    chat.append(*(said(f"Message {number}") for number in range(60)))
    budget = {"max_turns": 50, "stable": True}
    thinking = {"type": "thinking", "thinking": "Hmm", "signature": "c2lnbmVk"}
    reply = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Hello"}]}
    native = v1.Native(format="anthropic", data=json.dumps(reply).encode())
    recorded = {"threadd.window": context(client, **budget)["window"]}
    for metadata in ({}, recorded):
        chat.truncate(keep=60)
        context(client)  # After a stable request, Python's handle would record the window itself.
        turn = v1.Turn(native=native, metadata=metadata)
        client.append("chat", request=v1.AppendRequest(turns=[turn]))
        client.say("chat", text="Go on")
        assert (thinking in messages(context(client, **budget))[-2]["content"]) == bool(metadata)
