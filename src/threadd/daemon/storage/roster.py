"""The roster, by which the daemons of a fleet find its searchers and recognize one another."""

from typing import NamedTuple, Protocol, runtime_checkable


class Searcher(NamedTuple):
    """A daemon that answers Search and Recall for the others."""

    address: str
    # In PEM. Its key exists only in the searcher's memory.
    certificate: bytes


class Roster(Protocol):
    """A daemon is listed under the digest of a secret, so the roster holds no secret itself."""

    async def enrol(self, digest: bytes, seconds: float, own: Searcher | None) -> list[Searcher]:
        """List this daemon for so long, and return the searchers among the others."""

    async def has(self, digest: bytes) -> bool: ...

    async def leave(self, digest: bytes) -> None: ...


@runtime_checkable
class HasRoster(Protocol):
    """An engine that several daemons can share."""

    roster: Roster
