"""The leases that this process holds, for the adapters, which write without the caller's handle.

A lease belongs to the context that took it, as a context variable does. Frameworks pass the context
on to their own tasks and threads, so a run writes under its caller's lease and under no other.
"""

from contextvars import ContextVar
from typing import Protocol
from weakref import WeakValueDictionary


class _Lease(Protocol):
    token: str
    released: bool


class _Client(Protocol):
    address: str
    namespace: str


# A daemon's address, a namespace and a thread's id.
Place = tuple[str, str, str]

_in_context: ContextVar[tuple[tuple[Place, _Lease], ...]] = ContextVar("threadd.leases", default=())
_in_process: WeakValueDictionary[Place, _Lease] = WeakValueDictionary()


def note(place: Place, lease: _Lease) -> None:
    """Give the lease to the current context, until it is released."""
    others = (pair for pair in _in_context.get() if pair[0] != place and not pair[1].released)
    _in_context.set((*others, (place, lease)))
    _in_process[place] = lease


def token(client: _Client, thread_id: str, *, any_context: bool = False) -> str:
    """The token of the caller's lease on the thread, or "". A lost lease counts, to fence its run.

    `any_context` is for a framework that writes from a task that is older than the lease.
    """
    place = client.address, client.namespace, thread_id
    for held, lease in _in_context.get():
        if held == place and not lease.released:
            return lease.token
    newest = _in_process.get(place) if any_context else None
    return newest.token if newest and not newest.released else ""
