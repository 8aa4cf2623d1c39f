"""Prepares a caller's turn for storage: checks it, derives what it leaves out, and encodes it.

All of this happens before the transaction, and for a large request off the event loop. A turn
whose JSON is slow to parse is prepared in a worker, since the parser never lets go of the GIL.
"""

import asyncio
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from threadd import v1
from threadd.common import items, jsontext
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.common.limits import KIB, Limits, check_name, exceeded
from threadd.daemon import tasks
from threadd.daemon.core import annotations, artifacts, codec, integrity, state, times
from threadd.daemon.core.annotations import Annotation
from threadd.daemon.core.threads import fields
from threadd.daemon.core.usage import totals
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import TurnRow
from threadd.daemon.workers import process
from threadd.daemon.workers.child import Progress
from threadd.formats import messages
from threadd.formats.messages.media import media_in

ROLES = ("system", "user", "assistant", "tool", "event")

# The digest of a redacted turn. The old one would let its content be guessed, and a new one would
# refuse the original when it is sent again.
ANY_CONTENT = b""

_CONTENT = frozenset(("role", "parts", "native"))
# Keys and rows hold these fields, so a turn's frame does not.
_IN_THE_ROW = frozenset(("seq", "created_at", "replaces", "annotations"))
_TAKEN_OUT = _IN_THE_ROW | {"state_delta"}
# A reply with one turn needs this much room besides the turn.
_ENVELOPE_BYTES = 4 * KIB
# The daemon runs one worker for turns at a time, because one may need a gigabyte.
_worker_slot = threading.Lock()


@dataclass(slots=True)
class PreparedTurn:
    """A turn ready to store, with what the transaction needs to know about it."""

    role: str = ""
    frame: bytes = b""
    id: str = ""
    # The digest of the content. It is empty for a turn without an id.
    digest: bytes = b""
    # For a turn with an id, the fields that were derived from its native bytes.
    derived: Sequence[Literal["parts", "usage"]] = ()
    # A serialized Timestamp, if the caller chose the time.
    created_at: bytes | None = None
    artifacts: Sequence[bytes] = ()
    first_message: str = ""
    usage: v1.Usage | None = None
    state_delta: Mapping[str, str] | None = None
    replaces: v1.Range | None = None
    annotations: Mapping[str, Annotation] | None = None
    # Of an assistant's turn: True if it ends the reply, False if it calls a tool, and else None.
    ends_reply: bool | None = None
    # Whether the thread must refer to the turn's artifacts. An archived turn may outlive that.
    must_reach: bool = True


def prepare_turns(turns: Sequence[v1.Turn], limits: Limits) -> list[PreparedTurn]:
    return [prepare_turn(turn, limits, f"turns[{index}]") for index, turn in enumerate(turns)]


def artifacts_in(turn: v1.Turn) -> list[bytes]:
    named = (m.artifact_id for m in media_in(turn) if m.WhichOneof("source") == "artifact_id")
    return sorted({artifacts.parse_id(name) for name in named})


def prepare_turn(given: v1.Turn, limits: Limits, at: str) -> PreparedTurn:
    tasks.give_way()
    content = given.SerializeToString(deterministic=True)
    if len(content) > limits.max_turn_bytes:
        limits.check("max_turn_bytes", len(content), at)
    # The main thread runs the event loop, which would only wait longer for a worker.
    if (
        jsontext.is_slow_to_parse(content)
        and threading.current_thread() is not threading.main_thread()
    ):
        with _worker_slot:
            return asyncio.run(process.run(lambda *_: None, _in_worker, content, limits, at))
    return _prepare(given, content, limits, at)


def _in_worker(_: Progress, content: bytes, limits: Limits, at: str) -> PreparedTurn:
    try:
        return _prepare(v1.Turn.FromString(content), content, limits, at)
    except MemoryError:
        pass  # The error is made after this block, which keeps the memory in use.
    problem = f"{at} needs more memory than the daemon may use; send a smaller turn"
    raise failure(Reason.LIMIT_EXCEEDED, problem, limit="memory")


def _prepare(given: v1.Turn, content: bytes, limits: Limits, at: str) -> PreparedTurn:
    # Most turns set few fields, and listing those costs less than asking about each.
    present = {field.name: value for field, value in given.ListFields()}
    prepared, turn = PreparedTurn(), given
    if has_parts := "parts" in present:
        prepared.artifacts = _check_parts(given, limits, at)
    if "native" in present:
        _check_format(present["native"].format, at)
        if not has_parts:
            turn = _derive(given, limits, at)
            turn.MergeFrom(given)
    if turn is given and not _TAKEN_OUT.isdisjoint(present):
        turn = v1.Turn.FromString(content)  # The request stays whole, for its digest.

    role = prepared.role = turn.role
    if role not in ROLES:
        problem = f"is {quoted(role)}" if role else "is missing"
        raise InvalidInput(f"{at}.role {problem}; give one of {', '.join(ROLES)}")
    if not _CONTENT.issuperset(present):
        _take_fields(turn, present, prepared, limits, at)
    if turn.HasField("usage"):
        totals.check(turn.usage, f"{at}.usage")
    _summarize(turn, prepared)

    if turn is not given:
        content = turn.SerializeToString(deterministic=True)
    if (size := len(content) + _ENVELOPE_BYTES) > limits.max_request_bytes:
        limits.check(
            "max_request_bytes", size, f"a reply with {at}, its parts and its native bytes"
        )
    prepared.frame = codec.encode(content, read_often=role != "event")
    if prepared.id:
        prepared.digest = digest_of(turn, content)
        if "native" in present and not has_parts:
            prepared.derived = ("parts",) if "usage" in present else ("parts", "usage")
    return prepared


def from_stored(txn: Reader, row: TurnRow) -> PreparedTurn:
    """A turn from an inbox, which was checked when it was enqueued."""
    content = codec.decode(row, txn.pace)
    turn = integrity.parse(v1.Turn, content)
    txn.pace()
    prepared = PreparedTurn(
        role=turn.role,
        frame=row.frame,
        id=turn.id,
        digest=digest_of(turn, content) if turn.id else b"",
        created_at=row.created_at,
        artifacts=list(row.artifacts),
        state_delta=dict(turn.state_delta),
        must_reach=False,
    )
    _summarize(turn, prepared)
    return prepared


def digest_of(turn: v1.Turn, content: bytes) -> bytes:
    return ANY_CONTENT if turn.redacted else codec.digest(content)


def differ(digest: bytes, other: bytes) -> bool:
    return digest != other and ANY_CONTENT not in (digest, other)


def _summarize(turn: v1.Turn, prepared: PreparedTurn) -> None:
    """Note what the turn adds to its thread's fields."""
    if turn.HasField("usage"):
        # The usage is copied, so that the turn's content need not stay in memory.
        prepared.usage = v1.Usage.FromString(turn.usage.SerializeToString())
    if prepared.role == "user" and not turn.injected:
        text = "\n".join(filter(None, [part.text for part in turn.parts]))
        prepared.first_message = text.strip()[: fields.FIRST_MESSAGE_CHARACTERS]
    elif prepared.role == "assistant" and prepared.replaces is None:
        kinds = [part.WhichOneof("kind") for part in turn.parts]
        # A framework's turn may hold its calls' results too, and the reply that follows them.
        last_step = list(takewhile(lambda kind: kind != "tool_result", reversed(kinds)))
        if "tool_call" in (last_step or kinds):
            prepared.ends_reply = False
        elif not kinds or kinds[-1] not in ("reasoning", "data"):
            prepared.ends_reply = True


def _check_format(format: str, at: str) -> None:
    if format not in messages.READERS:
        check_name(format, f"{at}.native.format")
        if not format:
            raise InvalidInput(f"{at}.native.format is empty; name the format of its bytes")


def _derive(given: v1.Turn, limits: Limits, at: str) -> v1.Turn:
    """What the native bytes say of a turn that has no parts of its own."""
    if not messages.is_readable(given):
        return v1.Turn(role="event")
    native = given.native
    try:
        turn = messages.parse(native.format, native.data, limits.max_json_depth)
    except InvalidInput as error:
        raise InvalidInput(f"{at}: {error}", error.reason, error.metadata) from None
    most = limits.max_request_items
    if len(native.data) > most and (len(turn.parts) > most or items.count(turn) > most):
        raise exceeded(items.LIMIT, most, f"the native message of {at} has too many parts", turn=at)
    return turn


def _take_fields(
    turn: v1.Turn, present: Mapping[str, Any], prepared: PreparedTurn, limits: Limits, at: str
) -> None:
    """Check the optional fields, and take out of the turn those that its frame does not hold."""
    if "id" in present:
        check_name(present["id"], f"{at}.id")
        prepared.id = present["id"]
    if not math.isfinite(temperature := present.get("temperature", 0)):
        raise InvalidInput(f"{at}.temperature is {temperature}; give a finite number")
    if "metadata" in present:
        fields.check_metadata(present["metadata"], limits, f"{at}.metadata")
    if "state_delta" in present:
        prepared.state_delta = _state_delta(turn, limits, at)
    if "created_at" in present:
        times.checked(present["created_at"], f"{at}.created_at")
        prepared.created_at = present["created_at"].SerializeToString()
    if "annotations" in present:
        prepared.annotations = annotations.checked(turn.annotations, limits, f"{at}.annotations")
    prepared.replaces = present.get("replaces")
    for name in _IN_THE_ROW.intersection(present):
        turn.ClearField(name)


def _state_delta(turn: v1.Turn, limits: Limits, at: str) -> dict[str, str]:
    """The part of the turn's state_delta that is stored. `temp:` keys are removed from the turn."""
    kept = state.checked(turn.state_delta, limits, f"{at}.state_delta")
    for key in set(turn.state_delta).difference(kept):
        del turn.state_delta[key]
    return kept


def _check_parts(turn: v1.Turn, limits: Limits, at: str) -> list[bytes]:
    """Return the artifacts that the parts name. Parts derived from native bytes never name one."""
    has_media = False
    for index, part in enumerate(turn.parts):
        match part.WhichOneof("kind"):
            case None:
                problem = "is empty; set one of its kinds, such as text"
                raise InvalidInput(f"{at}.parts[{index}] {problem}")
            case "data":
                _check_data(part.data, f"{at}.parts[{index}]", limits)
            case "tool_result":
                result = part.tool_result
                _check_json(
                    result.structured, f"{at}.parts[{index}].tool_result.structured", limits
                )
                has_media |= bool(result.media)
            case "image" | "file":
                has_media = True
    if has_media and any(media.WhichOneof("source") is None for media in media_in(turn)):
        raise InvalidInput(f"an image or file in {at} needs an artifact_id, a url or inline bytes")
    return artifacts_in(turn) if has_media else []


def _check_data(data: v1.Data, at: str, limits: Limits) -> None:
    if not data.kind:
        raise InvalidInput(f"{at}.data.kind is empty; name the kind")
    if data.kind.endswith("_delta"):
        raise InvalidInput(
            f"{at} is a streaming fragment ({quoted(data.kind)}), which a turn cannot hold;"
            " publish fragments, and append the finished message"
        )
    _check_json(data.value, f"{at}.data.value", limits)


def _check_json(text: str, subject: str, limits: Limits) -> None:
    if text:
        jsontext.loads(text, subject, limits.max_json_depth)
