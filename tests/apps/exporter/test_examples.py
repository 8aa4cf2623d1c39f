"""`export --examples`: annotated replies, with the context that preceded each."""

import pytest
from support.clients import said
from support.turns import call, result, turn

import threadd


@pytest.fixture
def chat(db):
    chat = db.create("chat")
    chat.append(said("q1"), said("a1", "assistant"), said("q2"), said("a2", "assistant"))
    chat.append(threadd.Turn.new(said("So far"), replaces=(1, 4)), said("q3"))
    chat.append(turn("assistant", call("c")), turn("tool", result("c")), said("a3", "assistant"))
    for seq, rating in [(2, -1), (4, 1), (7, 1)]:
        chat.annotate(seq, "rating", rating)
    chat.fork()
    return chat


def test_a_training_set_has_each_chosen_reply_once_and_last(cli, chat):
    first, second = cli("export", "--annotation", "rating=1", "--examples", "training").objects
    assert first == {
        "messages": [
            *(said("q1"), said("a1", "assistant") | {"weight": 0}),
            *(said("q2"), said("a2", "assistant")),
        ]
    }
    assert second["messages"][:-1] == [said("So far"), said("q3")]
    assert second["messages"][-1]["tool_calls"][0]["id"] == "c"


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_an_evaluation_set_has_what_the_model_was_given(cli, chat, format):
    chat.annotate(1, "rating", 0)
    done = cli("export", "--annotated", "rating", "--examples", "evaluation", "--format", format)
    assert [(e["thread_id"], e["seq"], e["annotations"]["rating"]) for e in done.objects] == [
        ("chat", 2, -1),
        ("chat", 4, 1),
        ("chat", 7, 1),
    ]
    for example in done.objects:
        assert example["input"] == chat.context(format, at=example["seq"] - 1)
        assert len(example["output"]) == 1
    assert "left out turn 1, which is no reply" in done.err


def test_it_needs_annotations_and_a_providers_format(cli):
    assert "--annotation" in cli("export", "--all", "--examples", "training", status=2).err
    flags = "--annotated", "rating", "--examples", "training", "--format", "markdown"
    assert "takes the formats" in cli("export", *flags, status=2).err
