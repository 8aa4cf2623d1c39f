"""Decides which of a thread's fields, metadata and state a repeated import may overwrite.

The state key `threadd.import` remembers the last import: `id`, `format`, the source's time
`updated`, its `rest`, and `seen`, a digest of each value. A value that matches no digest
was edited in threadd, and is kept.
"""

from collections.abc import Mapping
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.files import Conversation, values
from threadd.formats.messages.fields import Json

STATE_KEY = "threadd.import"

_FIELDS = ("title", "summary", "cwd", "provider", "model", "archived")

# Values by (kind, name), where the kind is "field", "metadata" or "state".
Settings = dict[tuple[str, str], Any]


def first_state(conversation: Conversation, thread_id: str) -> dict[str, str]:
    """The state of a new thread. A source that is only messages leaves none."""
    state = dict(conversation.state)
    if (settings := _flatten(conversation.fields, conversation.state)) or conversation.rest:
        state[STATE_KEY] = _import_record(conversation, thread_id, settings)
    return {key: jsontext.dumps(value) for key, value in state.items()}


def changes(
    conversation: Conversation, thread: v1.Thread, held_state: Mapping[str, str]
) -> tuple[v1.ThreadFields, dict[str, str]]:
    """The fields and state to set, so that the thread has what is new in its source."""
    state = {key: jsontext.loads(text, "the state") for key, text in held_state.items()}
    before = state.pop(STATE_KEY, None)
    before = before if isinstance(before, dict) else {}
    fields, new_state = v1.ThreadFields(), {}
    wanted = _flatten(conversation.fields, conversation.state)
    memory = _import_record(conversation, thread.id, wanted)
    is_older = isinstance(before.get("updated"), int) and conversation.updated < before["updated"]
    if is_older or jsontext.equal(memory, before):
        return fields, {}

    held = _flatten(thread, state)
    # After a redaction, the source's title may hold the very text that was taken out of this one.
    if thread.title_generated and not thread.HasField("redacted_up_to"):
        held.pop(("field", "title"), None)
    seen = before["seen"] if isinstance(before.get("seen"), list) else []
    for name, value in wanted.items():
        is_edited_here = name in held and _digest(name, held[name]) not in seen
        if is_edited_here or _digest(name, value) in seen:
            continue
        match name:
            case "field", key:
                setattr(fields, key, value)
            case "metadata", key:
                fields.metadata[key] = value
            case _, key:
                new_state[key] = value
    new_state[STATE_KEY] = memory
    return fields, {key: jsontext.dumps(value) for key, value in new_state.items()}


def _flatten(fields: v1.Thread | v1.ThreadFields, state: Json) -> Settings:
    return {
        **{("field", name): getattr(fields, name) for name in _FIELDS if getattr(fields, name)},
        **{("metadata", key): value for key, value in fields.metadata.items()},
        **{("state", key): value for key, value in state.items()},
    }


def _import_record(conversation: Conversation, thread_id: str, settings: Settings) -> Json:
    return {
        "id": thread_id,
        "format": conversation.format,
        "updated": conversation.updated,
        "rest": conversation.rest,
        "seen": sorted(_digest(name, value) for name, value in settings.items()),
    }


def _digest(name: tuple[str, str], value: Any) -> str:
    return values.digest(name, value)[:12]
