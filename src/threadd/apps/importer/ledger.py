"""Counts each billed call once, whichever files repeat it and in whatever order they come.

The namespace's records say which thread counts each call. A thread claims a call before it stores
the turn, so imports that race or break off agree. A record holds only digests, and means nothing
once its thread is deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from copy import deepcopy
from itertools import chain
from typing import NamedTuple

from threadd import v1
from threadd.apps.importer import corrections, stored_logs
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.job import SUMMED
from threadd.common.errors import InvalidInput, Locked, NotFound
from threadd.formats.files import Conversation, Origin
from threadd.formats.files.model import Charge

_SCOPE = v1.Scope(namespace=True)
_CALL = "threadd.import/call/"
# Marks a thread whose calls are in the ledger. The first release's are not, nor an SDK's.
_ENTERED = "threadd.import/thread/"
_KEYS_AT_ONCE = 2000
_PARENT = "parent_thread"


class _Claim(NamedTuple):
    fingerprint: str = ""
    # Whether the thread counts the call only because the one that made it is not here.
    is_copy: bool = False
    witness: str = ""
    version: int = 0


class Ledger:
    """Raises Conflict if another import claims a call meanwhile."""

    def __init__(self, destination: Destination, thread: v1.Thread, source: Conversation) -> None:
        self._destination, self._thread, self._conversation = destination, thread, source
        self._charges = {charge.key: charge for charge in source.charges.values()}
        self._sources = {source.fields.metadata.get(_PARENT, "")}
        self._sources.add(source.lineage.source_id if source.lineage else "")

    def settle(self) -> list[tuple[v1.Turn, v1.Usage]]:
        """Claim the calls. Clear the usage of those that others count, and return it."""
        for source in sorted(self._sources - {""}):
            self._enter(source)
        claims = self._claims(_CALL, self._charges)
        by_holder = defaultdict[str, list[str]](list)
        for key in self._charges:
            by_holder[claims[key].fingerprint].append(key)
        by_holder.pop(self._thread.fingerprint, None)
        free, repeats = by_holder.pop("", []), set[str]()
        for fingerprint, keys in by_holder.items():
            if holder := self._destination.find(fingerprint):
                repeats |= self._share(holder, {key: claims[key] for key in keys})
            else:
                free += keys
        if free:
            self._write(self._thread, [self._charges[key] for key in free], claims)
        conversation, cleared = self._conversation, dict[str, tuple[v1.Turn, v1.Usage]]()
        for turn in chain(conversation.turns, *conversation.branches) if repeats else ():
            if (charge := conversation.charges.get(turn.id)) and charge.key in repeats:
                cleared.setdefault(turn.id, (turn, deepcopy(turn.usage)))
                _clear(turn)
        return list(cleared.values())

    def _share(self, holder: v1.Thread, claims: dict[str, _Claim]) -> set[str]:
        """Decide who counts the calls that both threads have. Returns those left to the holder."""
        is_source = holder.id in self._sources
        is_derived = self._thread.id in (holder.lineage.source_id, holder.metadata.get(_PARENT))
        repeats, copied, own = set[str](), set[str](), dict[str, _Claim]()
        for key, claim in claims.items():
            charge = self._charges[key]
            is_related = (is_source or is_derived) and charge.witness == claim.witness
            if charge.is_copy or claim.is_copy or is_related or charge.is_unique:
                repeats.add(key)
                if charge.is_copy and not claim.is_copy:
                    copied.add(key)
                elif not (charge.is_copy or is_source) and (claim.is_copy or is_derived):
                    own[key] = claim
        if own and self._take_over(holder, own):
            return repeats - own.keys()
        if copied and self._sources == {""}:
            # The tool did not name the fork's source, but this is where the copies come from.
            at, self._conversation.fork_point = self._last_turn(copied)
            if not self._conversation.lineage or at > self._conversation.lineage.at:
                self._conversation.lineage = v1.Lineage(source_id=holder.id, at=at)
        return repeats

    def _take_over(self, holder: v1.Thread, claims: dict[str, _Claim]) -> bool:
        """Move calls from a fork that was imported first. If it cannot change, it keeps them."""
        history = self._destination.read(holder)
        charges = self._stored_charges(history.stored)
        if not claims.keys() <= {charge.key for charge in charges.values()}:
            return False
        wanted = corrections.Plan(deepcopy(history.stored))
        for turn in wanted.turns:
            if turn.id in charges and charges[turn.id].key in claims:
                _clear(turn)
        also: list[corrections.Request] = [
            self._request(self._thread, [self._charges[key] for key in claims], claims)
        ]
        if not holder.HasField("lineage") and _PARENT not in holder.metadata:
            lineage = v1.Lineage(source_id=self._thread.id, at=self._last_turn(claims)[0])
            also.append(
                v1.UpdateRequest(thread_id=holder.id, lineage=lineage, updated_at=holder.updated_at)
            )
        with suppress(InvalidInput, Locked, NotFound):
            corrections.apply(self._destination, history, wanted, (), *also)
            return True
        return False

    def _enter(self, thread_id: str) -> None:
        """Claim a related thread's calls for it, if it was stored without the ledger."""
        thread = self._destination.find(thread_id)
        if not thread or self._claims(_ENTERED, [thread.fingerprint])[thread.fingerprint].version:
            return
        turns = self._destination.read(thread).stored
        counted = {turn.id for turn in turns if any(getattr(turn.usage, name) for name in SUMMED)}
        charges = {
            each.key: each for id, each in self._stored_charges(turns).items() if id in counted
        }
        claims = self._claims(_CALL, charges)
        self._write(
            thread, [each for key, each in charges.items() if not claims[key].version], claims
        )

    def _stored_charges(self, turns: list[v1.Turn]) -> dict[str, Charge]:
        format = self._conversation.format
        found = stored_logs.read(format, turns, Origin()) if self._conversation.is_log else None
        return found.charges if found else {}

    def _last_turn(self, keys: Collection[str]) -> tuple[int, str]:
        """The number and id of the conversation's last turn that has one of these calls."""
        charges, turns = self._conversation.charges, enumerate(self._conversation.turns, 1)
        found = ((n, t.id) for n, t in turns if t.id in charges and charges[t.id].key in keys)
        return max(found, default=(0, ""))

    def _claims(self, prefix: str, keys: Iterable[str]) -> defaultdict[str, _Claim]:
        wanted, claims = (
            [f"{prefix}{key}".encode() for key in keys],
            defaultdict[str, _Claim](_Claim),
        )
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            for record in self._destination.records(_SCOPE, wanted[start : start + _KEYS_AT_ONCE]):
                fingerprint, kind, witness, *_ = f"{record.value.decode(errors='replace')}  ".split(
                    " "
                )
                key = record.key.decode().removeprefix(prefix)
                claims[key] = _Claim(fingerprint, kind == "copy", witness, record.version)
        return claims

    def _write(self, thread: v1.Thread, charges: list[Charge], claims: dict[str, _Claim]) -> None:
        for start in range(0, len(charges) or 1, _KEYS_AT_ONCE):
            request = self._request(thread, charges[start : start + _KEYS_AT_ONCE], claims)
            if start + _KEYS_AT_ONCE >= len(charges):
                request.changes.add(put={"key": f"{_ENTERED}{thread.fingerprint}".encode()})
            self._destination.write(request)

    def _request(
        self, thread: v1.Thread, charges: list[Charge], claims: dict[str, _Claim]
    ) -> v1.WriteRecordsRequest:
        request = v1.WriteRecordsRequest(scope=_SCOPE)
        for charge in charges:
            key = f"{_CALL}{charge.key}".encode()
            value = f"{thread.fingerprint} {'copy' if charge.is_copy else 'own'} {charge.witness}"
            request.changes.add(put={"key": key, "value": value.encode()})
            request.expected.add(key=key, version=claims[charge.key].version)
        return request


def _clear(turn: v1.Turn) -> None:
    for name in SUMMED:
        turn.usage.ClearField(name)
