"""Prepares a caller's turn for storage: checks it, derives what it leaves out, and encodes it.

All of this happens before the transaction, and for a large request off the event loop.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import KIB, Limits, check_name
from threadd.daemon.core import artifacts, codec, state, times
from threadd.daemon.core.threads import fields
from threadd.daemon.core.usage import totals
from threadd.daemon.storage.rows_pb2 import TurnRow
from threadd.formats import messages
from threadd.formats.messages.media import media_in

ROLES = ("system", "user", "assistant", "tool", "event")

# A reply with one turn needs this much room besides the turn.
_ENVELOPE_BYTES = 4 * KIB


@dataclass(slots=True)
class PreparedTurn:
    """A turn ready to store, with what the transaction needs to know about it."""

    row: TurnRow
    id: str
    # The digest of the content. It is empty for a turn without an id.
    digest: bytes
    role: str
    first_message: str
    usage: v1.Usage | None
    state_delta: dict[str, str]
    replaces: v1.Range | None
    # Whether the thread must refer to the turn's artifacts. An archived turn may outlive that.
    must_reach: bool = True


def prepare_turns(turns: Iterable[v1.Turn], limits: Limits) -> list[PreparedTurn]:
    return [prepare_turn(turn, limits, f"turns[{index}]") for index, turn in enumerate(turns)]


def artifacts_in(turn: v1.Turn) -> list[bytes]:
    named = (m.artifact_id for m in media_in(turn) if m.WhichOneof("source") == "artifact_id")
    return sorted({artifacts.parse_id(name) for name in named})


def prepare_turn(given: v1.Turn, limits: Limits, at: str) -> PreparedTurn:
    limits.check("max_turn_bytes", given.ByteSize(), at)
    if given.parts:
        _check_parts(given, limits, at)
    turn = _complete(given, limits, at)
    _check_fields(turn, limits, at)
    state_delta = _state_delta(turn, limits, at) if turn.state_delta else {}

    row = TurnRow(is_event=turn.role == "event")
    if given.parts:  # Parts that are derived from native bytes never name an artifact.
        row.artifacts.extend(artifacts_in(turn))
    if turn.HasField("created_at"):
        times.checked(turn.created_at, f"{at}.created_at")
        row.created_at = turn.created_at.SerializeToString()
        turn.ClearField("created_at")
    turn.ClearField("replaces")
    turn.seq = 0
    content = turn.SerializeToString(deterministic=True)
    size = len(content) + _ENVELOPE_BYTES
    limits.check("max_request_bytes", size, f"a reply with {at}, its parts and its native bytes")
    row.frame = codec.encode(content, read_often=not row.is_event)
    return PreparedTurn(
        row=row,
        id=turn.id,
        digest=codec.digest(content) if turn.id else b"",
        role=turn.role,
        first_message=_first_message(turn),
        # The usage is copied, so that the turn's content need not stay in memory.
        usage=v1.Usage.FromString(turn.usage.SerializeToString())
        if turn.HasField("usage")
        else None,
        state_delta=state_delta,
        replaces=given.replaces if given.HasField("replaces") else None,
    )


def _complete(given: v1.Turn, limits: Limits, at: str) -> v1.Turn:
    """A copy of the turn, with what it leaves out derived from its native bytes."""
    turn = v1.Turn()
    if given.HasField("native"):
        native = given.native
        check_name(native.format, f"{at}.native.format")
        if not native.format:
            raise InvalidInput(f"{at}.native.format is empty; name the format of its bytes")
        if not given.parts and native.format in messages.FORMATS:
            try:
                turn = messages.parse(native.format, native.data, limits.max_json_depth)
            except InvalidInput as error:
                raise InvalidInput(f"{at}: {error}", error.reason, error.metadata) from None
        elif not given.parts:
            turn.role = "event"
    turn.MergeFrom(given)
    return turn


def _state_delta(turn: v1.Turn, limits: Limits, at: str) -> dict[str, str]:
    """The part of the turn's state_delta that is stored. `temp:` keys are removed from the turn."""
    kept = state.checked(turn.state_delta, limits, f"{at}.state_delta")
    for key in set(turn.state_delta).difference(kept):
        del turn.state_delta[key]
    return kept


def _check_fields(turn: v1.Turn, limits: Limits, at: str) -> None:
    if turn.role not in ROLES:
        problem = f"is {quoted(turn.role)}" if turn.role else "is missing"
        raise InvalidInput(f"{at}.role {problem}; give one of {', '.join(ROLES)}")
    check_name(turn.id, f"{at}.id")
    if not math.isfinite(turn.temperature):
        raise InvalidInput(f"{at}.temperature is {turn.temperature}; give a finite number")
    if turn.metadata:
        fields.check_metadata(turn.metadata, limits, f"{at}.metadata")
    if turn.HasField("usage"):
        totals.check(turn.usage, f"{at}.usage")


def _check_parts(turn: v1.Turn, limits: Limits, at: str) -> None:
    for index, part in enumerate(turn.parts):
        where = f"{at}.parts[{index}]"
        match part.WhichOneof("kind"):
            case None:
                raise InvalidInput(f"{where} is empty; set one of its kinds, such as text")
            case "data":
                if not part.data.kind:
                    raise InvalidInput(f"{where}.data.kind is empty; name the kind")
                if part.data.kind.endswith("_delta"):
                    raise InvalidInput(
                        f"{where} is a streaming fragment ({quoted(part.data.kind)}), which a turn"
                        " cannot hold; publish fragments, and append the finished message"
                    )
                _check_json(part.data.value, f"{where}.data.value", limits)
            case "tool_result":
                _check_json(part.tool_result.structured, f"{where}.tool_result.structured", limits)
    if any(media.WhichOneof("source") is None for media in media_in(turn)):
        raise InvalidInput(f"an image or file in {at} needs an artifact_id, a url or inline bytes")


def _check_json(text: str, subject: str, limits: Limits) -> None:
    if text:
        jsontext.loads(text, subject, limits.max_json_depth)


def _first_message(turn: v1.Turn) -> str:
    if turn.role != "user" or turn.injected:
        return ""
    text = "\n".join(filter(None, (part.text for part in turn.parts)))
    return text.strip()[: fields.FIRST_MESSAGE_CHARACTERS]
