"""Splits a request that has more items than the daemon allows, and joins the replies."""

import hashlib
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.client.methods import copy_of
from threadd.common import items
from threadd.common.errors import Error

# A split call is not atomic anyway, so its parts are kept small enough to delay no one else.
_PART_ITEMS = 10_000
# The fields whose elements are shared out among the parts.
_SPLIT_FIELDS: dict[type[Message], tuple[str, ...]] = {
    v1.AppendRequest: ("turns",),
    v1.BatchRequest: ("writes",),
    v1.GetStateRequest: ("keys",),
    v1.SetStateRequest: ("values", "delete_keys"),
    v1.WriteRecordsRequest: ("changes",),
}


class Split:
    """The parts of one request. Pass each part's reply to `add` before taking the next part."""

    def __init__(self, request: Any, parts: list[tuple[str, list[Any]]]) -> None:
        self._request, self._parts = request, parts
        self.reply: Any = None

    @classmethod
    def after(cls, refusal: Error, request: Any) -> "Split | None":
        """None unless splitting the request would get it past this refusal."""
        if (allowed := items.allowed_by(refusal)) is None or not _may_split(request):
            return None
        parts = []
        for field in _SPLIT_FIELDS[type(request)]:
            for elements, count in _runs(getattr(request, field), min(allowed, _PART_ITEMS)):
                # A Batch's write can still be split by itself.
                if count > allowed and field != "writes":
                    return None
                parts.append((field, elements))
        return cls(request, parts)

    def __iter__(self) -> Iterator[Any]:
        whole = self._request
        header = copy_of(whole)
        for field in _SPLIT_FIELDS[type(whole)]:
            header.ClearField(field)
        for index, (field, elements) in enumerate(self._parts):
            part = copy_of(header)
            if field == "values":
                part.values.update({key: whole.values[key] for key in elements})
            else:
                getattr(part, field).extend(elements)
            if index:
                self._continue(part, index)
            yield part

    def add(self, reply: Any) -> None:
        if self.reply is None:
            self.reply = reply
            return
        if isinstance(reply, v1.AppendResponse):
            reply.added += self.reply.added
        # Merging extends each list and map, and keeps the later of two numbers or texts.
        self.reply.MergeFrom(reply)

    def _continue(self, part: Any, index: int) -> None:
        """The first part keeps the request's id, so a retry under a raised limit adds nothing."""
        if request_id := getattr(part, "request_id", ""):
            part.request_id = f"{hashlib.sha256(request_id.encode()).hexdigest()[:32]}-{index}"
        if isinstance(part, v1.AppendRequest):
            part.ClearField("keep")
            part.keep_id, part.rewind_state = "", False
            part.expected_head = part.expected_head and self.reply.head


def _may_split(request: Any) -> bool:
    """A write that asks to be atomic, or that depends on `expected` values, stays whole."""
    if getattr(request, "atomic", False) or getattr(request, "expected", None):
        return False
    if isinstance(request, v1.SetStateRequest):
        # The daemon refuses a key that is both set and deleted, but only within one request.
        return not any(key in request.values for key in request.delete_keys)
    return type(request) in _SPLIT_FIELDS


def _runs(elements: Any, most: int) -> Iterator[tuple[list[Any], int]]:
    """Runs of at most `most` items, or of one element, each with its count of items."""
    run: list[Any] = []
    total = 0
    # A map's keys are sorted, because a retry must make the same parts.
    for element in sorted(elements) if hasattr(elements, "keys") else elements:
        count = 1 + (items.count(element) if isinstance(element, Message) else 0)
        if run and total + count > most:
            yield run, total
            run, total = [], 0
        run.append(element)
        total += count
    if run:
        yield run, total
