"""The audit lines of the daemon's log: who erased, redacted or copied data, or changed a token.

A line is `audit` and one JSON object in ASCII, so no name in it can start another line. It names no
user and no thread: the log is not erased with them, and a name's hash could be guessed.
"""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.server.auth.authenticator import Grant

log = logging.getLogger(__name__)

_Note = Callable[[Message], None]

_UNAUDITED = nullcontext[_Note](lambda reply: None)
_EVENTS: dict[type[Message], str] = {
    v1.EraseRequest: "erase",
    v1.RedactRequest: "redact",
    v1.BackupRequest: "backup",
    v1.CreateTokenRequest: "create_token",
    v1.RevokeTokenRequest: "revoke_token",
}
# A flood of refusals makes at most this many lines, and one with their count, in each period.
_MOST_REFUSALS = 20
_PERIOD_SECONDS = 600
# A refused caller chooses the namespace, and so the length of its name.
_NAMESPACE_CHARACTERS = 80


@dataclass(slots=True)
class Caller:
    """Who makes a call, as far as that is known yet."""

    is_local: bool
    # The address as gRPC spells it, such as `ipv4:10.0.0.7:50412`.
    peer: str
    grant: Grant | None = None
    namespace: str = ""

    @property
    def token(self) -> v1.Token | None:
        return self.grant.token if self.grant else None

    def described(self) -> dict[str, str]:
        who = {
            "via": "socket" if self.is_local else "tcp",
            "from": unquote(self.peer.partition(":")[2].rpartition(":")[0]),
            "token": self.token.name if self.token else "",
            "namespace": self.namespace[:_NAMESPACE_CHARACTERS],
        }
        return {name: value for name, value in who.items() if value}


def line(event: str, **facts: Any) -> str:
    return "audit " + json.dumps({"event": event, **facts})


def contents(backup: v1.BackedUp) -> dict[str, int]:
    return {"threads": backup.threads, "turns": backup.turns, "artifacts": backup.artifacts}


def audited(caller: Caller, request: object) -> AbstractContextManager[_Note]:
    """The block in which a call is handled. Each reply is given to the function that it yields."""
    if type(request) in _EVENTS or (
        isinstance(request, v1.BatchRequest) and any(w.HasField("erase") for w in request.writes)
    ):
        return _recording(caller, request)
    return _UNAUDITED


@contextmanager
def _recording(caller: Caller, request: object) -> Iterator[_Note]:
    """Log the call however it ends, since one that fails or is cut off may have done a part."""
    record, outcome = _Record(request), "INTERRUPTED"
    try:
        yield record.note
        outcome = "OK"
    except Error as error:
        outcome = error.reason
        raise
    finally:
        for event, facts in record.events():
            log.info("%s", line(event, **caller.described() | {"outcome": outcome} | facts))


class _Record:
    """What one audited call did, as its replies tell."""

    def __init__(self, request: Any) -> None:
        self._request = request
        self._counts: Counter[str] = Counter()
        self._results: list[v1.WriteResult] = []

    def note(self, reply: Message) -> None:
        if isinstance(reply, v1.BatchResponse):
            self._results = list(reply.results)
        else:
            self._counts.update(_counts(reply))

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if not isinstance(request := self._request, v1.BatchRequest):
            yield _EVENTS[type(request)], _asked(request) | self._counts
            return
        for index, write in enumerate(request.writes):
            if write.HasField("erase"):
                yield "erase", _result(self._results[index]) if self._results else {}


def _asked(request: Message) -> dict[str, Any]:
    match request:
        case v1.RedactRequest():
            return {"dry_run": request.dry_run, "texts": len(request.texts)}
        case v1.CreateTokenRequest():
            is_restricted = request.HasField("restricted_token")
            token = request.restricted_token if is_restricted else request.token
            level = v1.Access.DESCRIPTOR.values_by_number.get(token.access)
            return {
                "name": token.name,
                "access": level.name.removeprefix("ACCESS_").lower() if level else "",
                "for": "all" if token.all_namespaces else list(token.namespaces),
            } | ({"restricted": True} if is_restricted else {})
        case v1.RevokeTokenRequest():
            return {"by_user": True} if request.HasField("user") else {"name": request.name}
    return {}


def _counts(reply: Message) -> dict[str, int]:
    match reply:
        case v1.EraseResponse():
            return {field.name: getattr(reply, field.name) for field in reply.DESCRIPTOR.fields}
        case v1.RedactResponse(redactions=found):
            changed = [each for each in found if each.seqs or each.places]
            return {
                "threads": sum(each.scope.HasField("thread_id") for each in changed),
                "turns": sum(len(each.seqs) for each in changed),
                "others": sum(not each.scope.HasField("thread_id") for each in changed),
                "left": sum(len(each.left) for each in found),
            }
        case v1.BackupResponse():
            return contents(reply.backed_up) | {"bytes": len(reply.data)}
        case v1.RevokeTokenResponse():
            return {"revoked": int(reply.existed)}
    return {}


def _result(result: v1.WriteResult) -> dict[str, Any]:
    return {"outcome": result.error.reason} if result.HasField("error") else _counts(result.erase)


class Refusals:
    """Logs refused calls. Within a period, repeats and all but the first few are only counted."""

    def __init__(self) -> None:
        self._logged: set[str] = set()
        self._unlogged = 0
        self._period: asyncio.Task[None] | None = None

    def note(self, caller: Caller, call: str, error: Error) -> None:
        if self._period is None:
            # A task, unlike a timer, is cancelled when the daemon stops, and so logs its count.
            self._period = asyncio.create_task(asyncio.sleep(_PERIOD_SECONDS))
            self._period.add_done_callback(self._end_period)
        text = line("refuse", **caller.described(), outcome=error.reason, call=call)
        if text in self._logged or len(self._logged) >= _MOST_REFUSALS:
            self._unlogged += 1
        else:
            self._logged.add(text)
            log.warning("%s", text)

    def _end_period(self, _: object) -> None:
        if self._unlogged:
            log.warning("%s", line("refuse", more=self._unlogged))
        self._logged, self._unlogged, self._period = set(), 0, None
