"""Exports annotated replies with the context that preceded each, for fine-tuning or evaluation."""

import hashlib
from collections.abc import Iterator
from typing import Any

import threadd
from threadd import v1
from threadd.apps.exporter.source import Source, line
from threadd.common import jsontext
from threadd.formats.messages.fields import Json

PURPOSES = ("training", "evaluation")

_LIST_KEYS = {"openai-responses": "input", "gemini": "contents"}


class Examples:
    """Writes a line for each reply that has the filter's annotations."""

    def __init__(self, db: "threadd.Client", wanted: v1.Filter, purpose: str, format: str) -> None:
        self._db, self._wanted, self._purpose, self._format = db, wanted, purpose, format
        self._key = _LIST_KEYS.get(format, "messages")
        # A fork has its source's annotations, and would repeat its examples.
        self._written: set[bytes] = set()

    @property
    def count(self) -> int:
        return len(self._written)

    def write(self, source: Source) -> Iterator[bytes]:
        for turn in filter(self._is_chosen, source.turns):
            request = v1.ContextRequest(
                thread_id=source.thread.id, format=self._format, at=turn.seq
            )
            text = self._db.call(request).request if turn.role == "assistant" else "{}"
            before, reply = self._split(_parsed(text))
            if not reply:
                source.warn(f"left out turn {turn.seq}, which is no reply in this format")
                continue
            digest = hashlib.sha256(line([text, sorted(turn.annotations.items())])).digest()
            if digest not in self._written:
                self._written.add(digest)
                yield line(self._example(source.thread, turn, before, reply))

    def _is_chosen(self, turn: v1.Turn) -> bool:
        held, wanted = turn.annotations, self._wanted
        return all(name in held for name in wanted.annotated) and all(
            name in held and jsontext.equal(_parsed(held[name]), _parsed(value))
            for name, value in wanted.annotations.items()
        )

    def _split(self, request: Json) -> tuple[Json, list[Json]]:
        """The request before the last reply, and that reply, which may be several items."""
        messages = request.get(self._key, [])
        end = len(messages)
        while end and not _is_models(messages[end - 1]):  # Context answers a call that is open.
            end -= 1
        start = end
        while start and _is_models(messages[start - 1]):
            start -= 1
        return request | {self._key: messages[:start]}, messages[start:end]

    def _example(self, thread: v1.Thread, turn: v1.Turn, before: Json, reply: list[Json]) -> Json:
        if self._purpose == "evaluation":
            annotations = {name: _parsed(value) for name, value in sorted(turn.annotations.items())}
            origin = {"thread_id": thread.id, "seq": turn.seq, "annotations": annotations}
            return origin | {"input": before, "output": reply}
        earlier = before[self._key]
        if self._format == "openai-chat":  # OpenAI then trains on the chosen reply alone.
            earlier = [each | {"weight": 0} if _is_models(each) else each for each in earlier]
        return before | {self._key: earlier + reply}


def _is_models(message: Json) -> bool:
    if role := message.get("role"):
        return role in ("assistant", "model")
    return not message.get("type", "").endswith(("_output", "_response"))


def _parsed(text: str) -> Any:
    return jsontext.loads(text, "the daemon's JSON", len(text))
