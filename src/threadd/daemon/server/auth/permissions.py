"""What a token must allow for each call. A call that is not named here is refused to every token.

A local caller has None for a token, and is allowed everything.
"""

from enum import IntEnum

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import PermissionDenied, quoted


class Need(IntEnum):
    READ = v1.Access.ACCESS_READ
    WRITE = v1.Access.ACCESS_WRITE
    ADMIN = v1.Access.ACCESS_ADMIN
    # An admin token for all namespaces. Only it can make tokens, so no token can make a wider one.
    WHOLE_STORE = ADMIN + 1


_CALLS = {
    Need.READ: """
        Ping Stats Get GetBy List Search Recall WatchAll GetRecords ScanRecords Usage
        Read ReadNew Context Watch GetState Render GetArtifact ListArtifacts Lineage Tree Diff Dump
        ReadInbox CountUser DumpUser ListScopes ListNamespaces
    """,
    Need.WRITE: """
        Create Update Delete Batch WriteRecords Append Truncate Lock Renew Unlock Publish SetState
        PutArtifact ReleaseArtifact CreateFork Load Annotate Enqueue Accept WaitForLease
    """,
    Need.ADMIN: "Erase Redact",
    Need.WHOLE_STORE: "CreateToken ListTokens RevokeToken Compact Backup Verify",
}
NEEDS = {call: need for need, calls in _CALLS.items() for call in calls.split()}

_WORDS = {
    Need.READ: "a read token",
    Need.WRITE: "a write token",
    Need.ADMIN: "an admin token",
    Need.WHOLE_STORE: "an admin token for all namespaces",
}


def check_call(token: v1.Token | None, namespace: str, call: str) -> None:
    """Check what can be decided before the request is read."""
    if token is None:
        return
    _require_reach(token, namespace)
    _require(token, call, NEEDS.get(call))


def check_request(token: v1.Token | None, request: object) -> None:
    """Check the requests that need more than their call's name says, and narrow ListNamespaces."""
    if token is None:
        return
    if isinstance(request, v1.GetByRequest) and request.create:
        _require(token, "GetBy with create", Need.WRITE)
    elif isinstance(request, v1.ListNamespacesRequest) and not token.all_namespaces:
        for name in request.names:
            _require_reach(token, name)
        request.names[:] = list(request.names or token.namespaces)
    elif isinstance(request, v1.BatchRequest):
        kinds = {type(value) for write in request.writes for _, value in write.ListFields()}
        for call in (kind.__name__.removesuffix("Request") for kind in kinds):
            _require(token, f"{call} in a Batch", NEEDS.get(call))


def visible_part(token: v1.Token | None, reply: Message) -> Message:
    """The reply without what it says about other namespaces or the machine."""
    if (
        token is None
        or not isinstance(reply, v1.StatsResponse)
        or _level(token) == Need.WHOLE_STORE
    ):
        return reply
    return v1.StatsResponse(
        version=reply.version,
        format_version=reply.format_version,
        threads=reply.threads,
        turns=reply.turns,
    )


def _level(token: v1.Token) -> int:
    widest = token.access == v1.Access.ACCESS_ADMIN and token.all_namespaces
    return Need.WHOLE_STORE if widest else token.access


def _require_reach(token: v1.Token, namespace: str) -> None:
    if not (token.all_namespaces or namespace in token.namespaces):
        raise PermissionDenied(
            f"the token {quoted(token.name)} does not reach the namespace {quoted(namespace)};"
            f" name one that it does, such as {quoted(token.namespaces[0])}"
        )


def _require(token: v1.Token, subject: str, need: Need | None) -> None:
    if need is None:
        raise PermissionDenied(f"no token allows {subject}; call it on the daemon's own socket")
    if _level(token) < need:
        raise PermissionDenied(f"{subject} needs {_WORDS[need]}, which {quoted(token.name)} is not")
