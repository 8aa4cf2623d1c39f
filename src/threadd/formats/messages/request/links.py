"""Pairs the parts that a provider's own tools leave behind: a server call, or an approval request.

The caller's tools are paired in tool_pairs.py. A missing half cannot be made up here, because only
the provider can write one, so the other half is left out.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.messages import gemini
from threadd.formats.messages.request.model import Fix, Piece, Repairs, Step, pieces_of

# The provider goes on with these calls at the next request, unless the user speaks first.
_RESUMABLE = ("server_tool_use", "mcp_tool_use", "program")


class Link(NamedTuple):
    # A `mention` refers to a call without answering it.
    role: Literal["call", "answer", "mention"]
    # The member of the part's JSON that holds the id.
    key: str
    id: str


def link_of(part: v1.Part) -> Link | None:
    if not part.HasField("data"):
        return None
    role: Literal["call", "answer", "mention"]
    match kind := part.data.kind:
        case "server_tool_use" | "mcp_tool_use" | "mcp_approval_request" | "tool_call":
            role, key = "call", "id"
        case "tool_response":
            role, key = "answer", "id"
        case "mcp_approval_response":
            role, key = "answer", "approval_request_id"
        case "mcp_call":
            role, key = "mention", "approval_request_id"
        case _ if kind.endswith("_tool_result"):
            role, key = "answer", "tool_use_id"
        case _ if kind == "program" or kind.endswith("_call"):
            role, key = "call", "call_id"
        case _ if kind.endswith("_output"):
            role, key = "answer", "call_id"
        case _:
            return None
    try:
        block = jsontext.loads(part.data.value, "the part")
    except InvalidInput:
        return None
    if isinstance(block, dict):  # Gemini nests the fields under the part's kind.
        block = block.get(gemini.spelling(block, kind)) or block
    found = block.get(key) if isinstance(block, dict) else None
    return Link(role, key, found) if found and isinstance(found, str) else None


def is_resumable(piece: Piece) -> bool:
    return piece.part.data.kind in _RESUMABLE


@dataclass
class Trace:
    # The first and last seq of each call and what refers to it.
    bonds: list[tuple[int, int]] = field(default_factory=list)
    # The answers that have no call.
    orphans: list[Piece] = field(default_factory=list)
    # The newest turn that answers or mentions a call that is not there, or 0.
    newest_stray: int = 0
    # The calls that can no longer get an answer, each with the seq from which that is so.
    unanswered: dict[Piece, int] = field(default_factory=dict)


def trace(steps: Sequence[Step]) -> Trace:
    found = Trace()
    if not any(piece.kind == "data" for step in steps for piece in pieces_of(step.messages)):
        return found
    made: dict[str, int] = {}
    waiting: dict[str, Piece] = {}
    resumable: list[str] = []
    last = 0
    for step in steps:
        links = [(piece, link_of(piece.part)) for piece in pieces_of(step.messages)]
        if step.role == "user" and not any(link for _, link in links):
            while resumable:
                if call := waiting.pop(resumable.pop(), None):
                    found.unanswered[call] = last + 1
        for piece, link in links:
            if link is None:
                continue
            if link.role != "call" and link.id not in made:
                found.newest_stray = piece.seq
            if link.role == "call" and link.id in made:
                found.unanswered[piece] = 0
            elif link.role == "call":
                made[link.id], waiting[link.id] = piece.seq, piece
                resumable += [link.id] * is_resumable(piece)
            elif link.role == "answer" and not waiting.pop(link.id, None):
                found.orphans.append(piece)
            elif link.id in made:
                found.bonds.append((made[link.id], piece.seq))
        if step.role == "assistant":
            last = step.messages[-1].seq
    reply = next((step for step in reversed(steps) if step.role == "assistant"), None)
    for call in waiting.values():
        if reply and is_resumable(call) and (reply.results or call.seq >= reply.messages[0].seq):
            found.bonds.append((call.seq, last))
        else:
            found.unanswered[call] = last + 1
    return found


def without_orphans(steps: list[Step], repairs: Repairs) -> list[Step]:
    return list(_without(steps, set(trace(steps).orphans), "its call", repairs))


def without_unanswered(steps: list[Step], repairs: Repairs) -> list[Step]:
    unanswered = trace(steps).unanswered
    repairs.note_change(max(unanswered.values(), default=0))
    return list(_without(steps, unanswered, "its answer", repairs))


def _without(
    steps: Sequence[Step], unpaired: Collection[Piece], partner: str, repairs: Repairs
) -> Iterator[Step]:
    for step in steps:
        for piece in step.remove(unpaired.__contains__) if unpaired else ():
            detail = f"a {quoted(piece.part.data.kind)} part was left out, as {partner} is missing"
            repairs.add(piece.seq, Fix.UNPAIRED_PART, detail)
        if step.messages:
            yield step


def drop_stray_mentions(steps: Sequence[Step], repairs: Repairs) -> None:
    """Remove each reference to a server call or approval request that is not sent."""
    made: set[str] = set()
    for step in steps:
        for piece in pieces_of((*step.messages, *step.results)):
            if piece.own is None:
                continue
            key, mentioned = "caller", None
            if link := link_of(piece.part):
                if link.role == "call":
                    made.add(link.id)
                elif link.role == "mention":
                    key, mentioned = link.key, link.id
            if isinstance(caller := piece.own.get("caller"), dict):
                key, mentioned = "caller", caller.get("tool_id") or caller.get("caller_id")
            if isinstance(mentioned, str) and mentioned not in made:
                del piece.own[key]
                detail = f"the reference to {quoted(mentioned)}, which is missing, was left out"
                repairs.add(piece.seq, Fix.UNPAIRED_PART, detail)
