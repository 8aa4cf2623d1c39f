"""Codex's rollouts: lines of `{timestamp, type, payload}`, or a header and then bare items."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, Item, Origin, Result, StreamFormat
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "codex"

_LINES = {"session_meta", "turn_context", "response_item", "event_msg"}
_HEADER_KEYS = {"id", "timestamp", "instructions", "git", "cwd"}
_MESSAGE = re.compile(r"message|reasoning|compaction|\w+_call(_output)?")
# Matches text that Codex inserts as if the user had typed it.
_WRAPPER = re.compile(
    r"\s*(<(environment_context|user_instructions|user_shell_command|turn_aborted|skill"
    r"|subagent_notification)>|# AGENTS\.md instructions)"
)
_CWD = re.compile(r"<environment_context>\s*<cwd>([^<]+)</cwd>")


def recognizes(record: Any) -> bool:
    return (values.kind(record, "type") in _LINES and "payload" in record) or _is_header(record)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    rollout = _Rollout()
    conversation = Conversation(NAME, [], is_log=True)
    yield from logs.read(items, conversation, rollout.to_turn)
    if conversation.turns:
        conversation.id = rollout.id or conversation.turns[0].id
        conversation.fields = values.thread_fields(
            cwd=rollout.cwd,
            provider=rollout.provider,
            model=rollout.model,
            tags=[NAME],
            metadata={"git_branch": rollout.branch} if rollout.branch else None,
        )
        yield conversation


def _is_header(record: Any) -> bool:
    return isinstance(record, dict) and {"id", "timestamp"} <= record.keys() <= _HEADER_KEYS


class _Rollout:
    def __init__(self) -> None:
        self.id = self.cwd = self.model = self.branch = ""
        self.provider = "openai"
        self._counted = v1.Usage()

    def to_turn(self, record: Json) -> v1.Turn:
        kind = values.kind(record, "type")
        payload = record.get("payload")
        if kind == "response_item":
            return self._item(fields.child(record, "payload"))
        if kind == "session_meta" or _is_header(record):
            self._open(payload or record)
        elif kind == "turn_context":
            self.cwd = self.cwd or values.label(payload, "cwd")
            self.model = values.label(payload, "model") or self.model
        elif kind == "event_msg" and values.kind(payload, "type") == "token_count":
            usage = self._spent(fields.optional_child(record["payload"], "info", "payload."))
            if usage:
                return v1.Turn(role="event", usage=usage, model=self.model, provider=self.provider)
        elif payload is None:
            return self._item(record)
        return v1.Turn(role="event")

    def _open(self, meta: Any) -> None:
        # A forked session repeats its source's header after its own.
        if not self.id and isinstance(meta, dict):
            self.id, self.cwd = values.label(meta, "id"), values.label(meta, "cwd")
            self.provider = values.label(meta, "model_provider") or self.provider
            self.branch = values.label(meta.get("git"), "branch")

    def _item(self, item: Json) -> v1.Turn:
        kind = values.kind(item, "type") or ("message" if "role" in item else "")
        if not _MESSAGE.fullmatch(kind):
            return v1.Turn(role="event")
        plain = values.with_plain_types(item) | {"type": kind, "role": values.kind(item, "role")}
        turn = messages.to_turn("openai-responses", plain)
        if turn.role == "assistant":
            turn.model, turn.provider = self.model, self.provider
        elif turn.role == "user" and turn.parts and _WRAPPER.match(text := turn.parts[0].text):
            turn.injected = True
            if not self.cwd and (found := _CWD.search(text)):
                self.cwd = found[1]
        return turn

    def _spent(self, info: Json) -> v1.Usage | None:
        """The usage since the previous record. Codex reports running totals."""
        if not (total := fields.optional_child(info, "total_token_usage", "payload.info.")):
            return None
        at = "payload.info.total_token_usage."
        now = fields.usage(
            prompt=fields.tokens(total, "input_tokens", at),
            output=fields.tokens(total, "output_tokens", at),
            cache_read=fields.tokens(total, "cached_input_tokens", at),
        )
        last = fields.optional_child(info, "last_token_usage", "payload.info.")
        spent = v1.Usage(
            context_window=fields.tokens(last, "total_tokens", "payload.info.last_token_usage."),
            max_context_window=fields.tokens(info, "model_context_window", "payload.info."),
        )
        # The total starts again when some versions resume a session.
        before = v1.Usage() if now.context_window < self._counted.context_window else self._counted
        for name in logs.COUNTS:
            setattr(spent, name, max(0, getattr(now, name) - getattr(before, name)))
        self._counted = now
        return spent


FORMAT = StreamFormat(NAME, recognizes, read)
