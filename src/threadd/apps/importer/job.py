"""One conversation to import, and the requests that store it."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from threadd import v1
from threadd.apps.importer.history import History
from threadd.common.limits import MIB
from threadd.formats.files import Conversation, Origin, settings

M = TypeVar("M", v1.Turn, v1.Entry)

# A request of this size delays the daemon's other clients by only tens of milliseconds.
BATCH_TURNS = 250
BATCH_BYTES = MIB
# Many retries are safe, because each conflict means that another writer made progress.
ATTEMPTS = 100

SUMMED = (
    *("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens"),
    *("input_cost", "output_cost", "cache_write_cost", "cache_read_cost"),
)


@dataclass
class Job:
    conversation: Conversation
    # The file's name, and its number in this import.
    file: str
    file_number: int
    origin: Origin = field(default_factory=Origin)
    # It is called with the thread's head, once that thread has all of a log.
    on_stored: Callable[[Conversation, str], None] = lambda *_: None
    # See `misread.former_id`.
    former_id: str | None = None

    def create(self, thread_id: str) -> v1.CreateRequest:
        conversation = self.conversation
        return v1.CreateRequest(
            id=thread_id,
            exist_ok=True,
            fields=conversation.fields,
            state=settings.first_state(conversation, thread_id),
            created_at=timestamp(conversation.created),
            updated_at=timestamp(conversation.updated),
            # The merge gives a log its source, once it has looked up the point of the fork.
            lineage=None if conversation.is_log else conversation.lineage,
            usage=None if conversation.turns else conversation.usage,
        )

    def with_usage(self, turns: list[v1.Turn], counted: Iterable[v1.Usage] = ()) -> list[v1.Turn]:
        """Put the part of the source's total usage that is not yet `counted` on the last turn.

        On a turn, the usage is committed with the turns, so a repeated import cannot add it twice.
        """
        if not (turns and self.conversation.usage):
            return turns
        last = deepcopy(turns[-1])
        last.usage.CopyFrom(self.conversation.usage)
        for usage in counted:
            subtract(last.usage, usage)
        return [*turns[:-1], last]


def subtract(total: v1.Usage, part: v1.Usage) -> None:
    for name in SUMMED:
        setattr(total, name, max(0, getattr(total, name) - getattr(part, name)))


def append(history: History, turns: list[v1.Turn], updated: int) -> v1.AppendRequest:
    return v1.AppendRequest(
        thread_id=history.thread.id,
        turns=turns,
        expected_head=history.thread.head,
        updated_at=updated_at(history, updated),
    )


def updated_at(history: History, updated: int) -> Timestamp | None:
    """The source's update time, or the stored thread's if that is later."""
    if updated and not history.created:
        updated = max(updated, history.thread.updated_at.ToNanoseconds())
    return timestamp(updated)


def timestamp(nanos: int) -> Timestamp | None:
    return Timestamp(seconds=nanos // 10**9, nanos=nanos % 10**9) if nanos else None


def batches(
    items: Iterable[M], size_of: Callable[[M], int] = lambda item: item.ByteSize()
) -> Iterator[tuple[list[M], bool]]:
    """Split items into at least one request-sized batch. Each comes with whether it is the last."""
    batch: list[M] = []
    size = 0
    for item in items:
        more = size_of(item)
        if batch and (size + more > BATCH_BYTES or len(batch) == BATCH_TURNS):
            yield batch, False
            batch, size = [], 0
        batch.append(item)
        size += more
    yield batch, True
