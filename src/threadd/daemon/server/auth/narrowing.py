"""Checks a confined caller's request for what needs no stored data, and fills in its user."""

from collections.abc import Iterable
from typing import Any

from threadd import v1
from threadd.common.errors import quoted
from threadd.daemon.core import confinement
from threadd.daemon.core.confinement import Confined

# With these an importer joins a thread to others, or rewrites its past and what it has cost.
_FOR_IMPORTERS: dict[type, set[str]] = {
    v1.CreateRequest: {"created_at", "updated_at", "usage", "lineage"},
    v1.UpdateRequest: {"updated_at", "remove_usage", "lineage"},
    v1.AppendRequest: {"updated_at"},
    v1.CreateForkRequest: {"created_at"},
    v1.PutArtifactRequest: {"short_code"},
}


def narrow(confined: Confined, token: v1.Token, request: Any) -> None:
    for field, value in request.ListFields():
        if field.name in _FOR_IMPORTERS.get(type(request), ()):
            raise confined.refusal(f"{field.name}, which is for importers")
        if isinstance(value, v1.ThreadFields | v1.Filter) and value.HasField("user"):
            if not confined.user or value.user != confined.user:
                raise confined.refusal(f"the {field.name}.user {quoted(value.user)}")
        elif field.message_type == v1.Turn.DESCRIPTOR:
            # A turn in the inbox sets its state when it is accepted, perhaps by another caller.
            _check_state_keys(confined, (key for turn in value for key in turn.state_delta))
    match request:
        case v1.BatchRequest():
            for write in request.writes:
                for _, each in write.ListFields():
                    narrow(confined, token, each)
        case v1.CreateRequest():
            request.fields.user = confined.user
            _check_state_keys(confined, request.state)
        case v1.GetByRequest():
            request.fields.user = confined.user
        case v1.SearchRequest() | v1.RecallRequest() if confined.thread_uid:
            request.thread_id = request.thread_id or token.thread_id
        case v1.SearchRequest() | v1.RecallRequest():
            request.filter.user = confined.user  # A search lists the threads of a filter first.


def _check_state_keys(confined: Confined, keys: Iterable[str]) -> None:
    prefixes = confinement.state_prefixes_out_of_reach(confined)
    for key in keys:
        if key.startswith(prefixes):
            raise confined.refusal(f"the state key {quoted(key)}")
