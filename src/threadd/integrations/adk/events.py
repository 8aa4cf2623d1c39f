"""ADK's events as turns, and back."""

import hashlib
from collections.abc import Mapping
from typing import Any

from google.adk.events import Event, EventActions
from google.adk.sessions import State
from google.genai import types
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.integrations._history import json_bytes, prose

FORMAT = "adk"


def to_json(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_none=True)


def from_json(data: bytes) -> Event:
    return Event.model_validate(jsontext.loads_plain(data))


def storable(state: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that outlast an invocation, with their values as ADK writes them in JSON."""
    lasting = {key: value for key, value in state.items() if not key.startswith(State.TEMP_PREFIX)}
    values: dict[str, Any] = to_json(EventActions(state_delta=lasting))["state_delta"]
    return values


def to_turn(event: Event) -> v1.Turn:
    state_delta = storable(event.actions.state_delta)
    actions = event.actions.model_copy(update={"state_delta": state_delta})
    record = to_json(event.model_copy(update={"actions": actions}))
    turn = _parse(event, record)
    turn.native.format, turn.native.data = FORMAT, json_bytes(record)
    # Events may share an id, so the turn's id is a hash. A redelivered event is then skipped.
    turn.id = hashlib.sha256(turn.native.data).hexdigest()[:32]
    turn.author = jsontext.well_formed(event.author)
    turn.state_delta.update({key: jsontext.dumps(value) for key, value in state_delta.items()})
    whole, fraction = divmod(event.timestamp, 1)
    turn.created_at.FromNanoseconds(int(whole) * 10**9 + round(fraction * 1e9))
    return turn


def to_event(turn: v1.Turn) -> Event:
    if turn.native.format == FORMAT:
        return from_json(turn.native.data)
    name = f"turn-{turn.seq}"
    role = "model" if turn.role == "assistant" else "user"
    return Event(
        id=name,
        invocation_id=name,
        author="user" if turn.role == "user" else turn.author or turn.role,
        content=types.Content(role=role, parts=[types.Part(text=prose(turn))]),
        timestamp=seconds(turn.created_at),
    )


def seconds(time: Timestamp) -> float:
    return time.seconds + time.nanos / 1e9


def _parse(event: Event, record: dict[str, Any]) -> v1.Turn:
    """The event's role, parts, model and usage. A summary or an error is an event with text."""
    content = record.get("content", {})
    summary = record["actions"].get("compaction", {}).get("compacted_content", {})
    error = [{"text": event.error_message}] if event.error_message else []
    message = {
        "role": content.get("role") or ("user" if event.author == "user" else "model"),
        "parts": content.get("parts") or summary.get("parts") or error,
        "model_version": event.model_version,
        "usage_metadata": record.get("usage_metadata"),
    }
    try:
        turn = messages.to_turn("gemini", message)
    except InvalidInput:
        return v1.Turn(role="event")
    if not content.get("parts"):
        turn.role = "event"
    return turn
