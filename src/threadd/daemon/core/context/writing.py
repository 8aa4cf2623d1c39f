"""Writes the chosen turns as the reply of Context. A large reply is written in a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.limits import exceeded
from threadd.daemon.core import codec
from threadd.daemon.storage.rows_pb2 import TurnRow
from threadd.formats.messages import anthropic, request
from threadd.formats.messages.request import prefixes
from threadd.formats.messages.request.model import Fix, Options


@dataclass
class Job:
    format: str
    options: Options
    # The turns, in the order in which they are sent.
    seqs: Sequence[int]
    frames: Sequence[bytes]
    # The bytes, the media type and the name of each artifact, by its id.
    artifacts: Mapping[str, tuple[bytes, str, str]]
    # A serialized ContextResponse with what is known already.
    reply: bytes
    # For each turn with Anthropic's thinking, the tokens that the estimate has counted for that.
    thinking: Mapping[int, int]
    # 0 sets no budget.
    max_tokens: int
    max_bytes: int
    # Whether it is written off the event loop.
    is_large: bool


def write(job: Job) -> v1.ContextResponse:
    def load_artifact(artifact_id: str) -> v1.Media | None:
        found = job.artifacts.get(artifact_id)
        return found and v1.Media(inline=found[0], media_type=found[1], name=found[2])

    rows = (TurnRow(frame=frame) for frame in job.frames)
    turns = map(codec.decode_turn, job.seqs, rows)
    fields, repairs = request.to_request(job.format, turns, load_artifact, job.options)
    reply = v1.ContextResponse.FromString(job.reply)
    reply.request = _dumps_in_pieces(fields) if job.is_large else jsontext.dumps(fields)
    reply.ends_with_assistant = request.ends_with_assistant(fields)
    if job.format == anthropic.NAME:
        reply.window = prefixes.name_of(fields)
    reply.repairs.extend(repairs)
    reply.repairs.sort(key=lambda repair: repair.seq)
    stale = {repair.seq for repair in repairs if repair.kind == Fix.STALE_REASONING}
    reply.estimated_tokens -= sum(job.thinking.get(seq, 0) for seq in stale)
    reply.over_budget |= 0 < job.max_tokens < reply.estimated_tokens
    check_size(reply.ByteSize(), job.max_bytes)
    return reply


def check_size(size: int, allowed: int) -> None:
    if size > allowed:
        problem = "the context is too large for one reply without a lower max_tokens or max_turns"
        raise exceeded("max_request_bytes", allowed, problem)


def _dumps_in_pieces(fields: Mapping[str, Any]) -> str:
    """As `jsontext.dumps`, one message at a time, since the encoder never lets go of the GIL."""
    dumps = jsontext.dumps
    members = (
        f"{dumps(name)}:[{','.join(map(dumps, value))}]"
        if isinstance(value, list)
        else f"{dumps(name)}:{dumps(value)}"
        for name, value in fields.items()
    )
    return f"{{{','.join(members)}}}"
