"""What a token must allow for each call. A call that is not named here is refused to every token.

A local caller has None for a token, and is allowed everything.
"""

from enum import IntEnum, auto

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import PermissionDenied, quoted
from threadd.daemon.core.confinement import Confined


class Need(IntEnum):
    READ = v1.Access.ACCESS_READ
    WRITE = v1.Access.ACCESS_WRITE
    ADMIN = v1.Access.ACCESS_ADMIN
    # An admin token for all namespaces. Only it can create tokens, so none can make a wider one.
    WHOLE_STORE = ADMIN + 1


class Breadth(IntEnum):
    """How much of a namespace a token reaches."""

    THREAD = auto()
    USER = auto()
    NAMESPACE = auto()


# The least access and the least breadth with which a token may make each call. Before opening a
# call to confined tokens, see that it finds its data only as core/confinement.py describes.
NEEDS = {
    "Ping": (Need.READ, Breadth.THREAD),
    "Stats": (Need.READ, Breadth.NAMESPACE),
    "Get": (Need.READ, Breadth.THREAD),
    "GetBy": (Need.READ, Breadth.USER),
    "List": (Need.READ, Breadth.THREAD),
    "Search": (Need.READ, Breadth.THREAD),
    "Recall": (Need.READ, Breadth.THREAD),
    "WatchAll": (Need.READ, Breadth.USER),
    "Usage": (Need.READ, Breadth.NAMESPACE),
    "GetRecords": (Need.READ, Breadth.THREAD),
    "ScanRecords": (Need.READ, Breadth.THREAD),
    "Read": (Need.READ, Breadth.THREAD),
    "ReadNew": (Need.READ, Breadth.THREAD),
    "ReadInbox": (Need.READ, Breadth.THREAD),
    "Context": (Need.READ, Breadth.THREAD),
    "Watch": (Need.READ, Breadth.THREAD),
    "GetState": (Need.READ, Breadth.THREAD),
    "Render": (Need.READ, Breadth.THREAD),
    "GetArtifact": (Need.READ, Breadth.THREAD),
    "ListArtifacts": (Need.READ, Breadth.THREAD),
    "Lineage": (Need.READ, Breadth.THREAD),
    "Tree": (Need.READ, Breadth.THREAD),
    "Diff": (Need.READ, Breadth.THREAD),
    "Dump": (Need.READ, Breadth.NAMESPACE),
    "DumpUser": (Need.READ, Breadth.NAMESPACE),
    "CountUser": (Need.READ, Breadth.NAMESPACE),
    "ListScopes": (Need.READ, Breadth.NAMESPACE),
    "ListNamespaces": (Need.READ, Breadth.NAMESPACE),
    "Create": (Need.WRITE, Breadth.USER),
    "CreateFork": (Need.WRITE, Breadth.USER),
    "Update": (Need.WRITE, Breadth.THREAD),
    "Delete": (Need.WRITE, Breadth.THREAD),
    "Batch": (Need.WRITE, Breadth.THREAD),
    "Append": (Need.WRITE, Breadth.THREAD),
    "Truncate": (Need.WRITE, Breadth.THREAD),
    "Annotate": (Need.WRITE, Breadth.THREAD),
    "Enqueue": (Need.WRITE, Breadth.THREAD),
    "Accept": (Need.WRITE, Breadth.THREAD),
    "Publish": (Need.WRITE, Breadth.THREAD),
    "Lock": (Need.WRITE, Breadth.THREAD),
    "WaitForLease": (Need.WRITE, Breadth.THREAD),
    "Renew": (Need.WRITE, Breadth.THREAD),
    "Unlock": (Need.WRITE, Breadth.THREAD),
    "SetState": (Need.WRITE, Breadth.THREAD),
    "WriteRecords": (Need.WRITE, Breadth.THREAD),
    "PutArtifact": (Need.WRITE, Breadth.THREAD),
    "ReleaseArtifact": (Need.WRITE, Breadth.THREAD),
    "Load": (Need.WRITE, Breadth.NAMESPACE),
    "MintToken": (Need.WRITE, Breadth.NAMESPACE),
    "RevokeToken": (Need.WRITE, Breadth.NAMESPACE),
    "Erase": (Need.ADMIN, Breadth.NAMESPACE),
    "Redact": (Need.ADMIN, Breadth.NAMESPACE),
    "CreateToken": (Need.WHOLE_STORE, Breadth.NAMESPACE),
    "ListTokens": (Need.WHOLE_STORE, Breadth.NAMESPACE),
    "Compact": (Need.WHOLE_STORE, Breadth.NAMESPACE),
    "Backup": (Need.WHOLE_STORE, Breadth.NAMESPACE),
    "Verify": (Need.WHOLE_STORE, Breadth.NAMESPACE),
}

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
    _require(token, call, call)


def check_request(token: v1.Token | None, request: object) -> None:
    """Check the requests that need more than their call's name says, and narrow ListNamespaces."""
    if token is None:
        return
    if isinstance(request, v1.GetByRequest) and request.create:
        _require(token, "GetBy with create", "Create")
    elif isinstance(request, v1.ListNamespacesRequest) and not token.all_namespaces:
        for name in request.names:
            _require_reach(token, name)
        request.names[:] = list(request.names or token.namespaces)
    elif isinstance(request, v1.BatchRequest):
        kinds = {type(value) for write in request.writes for _, value in write.ListFields()}
        for call in (kind.__name__.removesuffix("Request") for kind in kinds):
            _require(token, f"{call} in a Batch", call)


def visible_part(token: v1.Token | None, reply: Message) -> Message:
    """The reply without what it says about other namespaces or the machine."""
    if token is None or not isinstance(reply, v1.StatsResponse) or is_widest(token):
        return reply
    return v1.StatsResponse(
        version=reply.version,
        format_version=reply.format_version,
        threads=reply.threads,
        turns=reply.turns,
    )


def is_widest(token: v1.Token) -> bool:
    return token.access == v1.Access.ACCESS_ADMIN and token.all_namespaces


def within(token: v1.Token | None, namespace: str) -> str:
    """The namespace to give the call's handler."""
    if token is None or _breadth(token) == Breadth.NAMESPACE:
        return namespace
    return Confined.to(namespace, token.user, token.thread_uid)


def _breadth(token: v1.Token) -> Breadth:
    return Breadth.THREAD if token.thread_uid else Breadth.USER if token.user else Breadth.NAMESPACE


def _require_reach(token: v1.Token, namespace: str) -> None:
    if not (token.all_namespaces or namespace in token.namespaces):
        raise PermissionDenied(
            f"the token {quoted(token.name)} does not reach the namespace {quoted(namespace)};"
            f" name one that it does, such as {quoted(token.namespaces[0])}"
        )


def _require(token: v1.Token, subject: str, call: str) -> None:
    if call not in NEEDS:
        raise PermissionDenied(f"no token allows {subject}; call it on the daemon's own socket")
    need, breadth = NEEDS[call]
    if token.access < need and not is_widest(token):
        raise PermissionDenied(f"{subject} needs {_WORDS[need]}, which {quoted(token.name)} is not")
    if _breadth(token) < breadth:
        limit = _breadth(token).name.lower()
        raise PermissionDenied(f"the token is confined to one {limit}, so it cannot use {subject}")
