"""A turn of any provider or tool stays valid when all its content is replaced."""

import json
from pathlib import Path

import pytest
from support.importing import run_import

from threadd.formats import messages
from threadd.formats.messages.media import media_in

SAMPLES = Path(__file__).parents[2] / "samples"
NAMES = ["anthropic.json", "gemini.json", "openai-chat.jsonl", "openai-responses.json"]
NAMES += ["claude-code.jsonl", "codex.jsonl", "chatgpt.json", "claude-ai.json", "kodelet.json"]
NAMES += ["ai-sdk.json", "pydantic-ai.json"]


def calls(turn):
    names = [(p.tool_call.id, p.tool_call.name, p.tool_result.call_id) for p in turn.parts]
    return list(filter(any, names))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_turn_of_a_sample(db, name):
    run_import(db, SAMPLES / name)
    chat = db.thread(next(db.list(ascending=True)).id)
    before = chat.turns().all()
    kinds = {format: {r.kind for r in chat.context(format).repairs} for format in messages.FORMATS}
    for turn in before:
        chat.redact(turn=turn.seq)

    for old, new in zip(before, chat.turns(), strict=True):
        assert (new.id, new.role, new.usage, calls(new)) == (
            old.id,
            old.role,
            old.usage,
            calls(old),
        )
        assert not list(media_in(new.proto))
        for part in old.parts:
            for text in (part.text, part.reasoning.text, part.tool_result.text):
                if len(text) > 8:
                    assert json.dumps(text)[1:-1] not in json.dumps(new.message), new.native
        if new.format in messages.READERS:
            assert calls(messages.parse(new.format, new.native)) == calls(new)
    for format, earlier in kinds.items():
        added = {repair.kind for repair in chat.context(format).repairs} - earlier
        assert added <= {"foreign_reasoning", "unsigned_call", "reshaped"}, format
