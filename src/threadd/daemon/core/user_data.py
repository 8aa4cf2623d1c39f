"""The one definition of a user's data, which Erase deletes, DumpUser sends and CountUser counts.

It is the threads that have the user, and the user's own state, records and artifact references.
"""

from collections.abc import Callable
from typing import NamedTuple

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core import paging, threads
from threadd.daemon.core.call import Call
from threadd.daemon.core.paging import Txn
from threadd.daemon.core.threads import damaged
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow


class UserData(NamedTuple):
    namespace: str
    user: str
    # None stands for every app.
    app: str | None

    @property
    def owner_prefix(self) -> bytes:
        """The start of the key of each owner that is this user."""
        return keys.user_owner(self.namespace, self.user, self.app)

    @property
    def thread_index(self) -> bytes:
        """The prefix under which the user's threads, and perhaps others, are listed by creation."""
        if self.user:
            return keys.term(self.namespace, keys.USER, keys.digest(self.user))
        return keys.order(self.namespace, keys.BY_CREATED)

    def includes(self, thread: v1.Thread) -> bool:
        return thread.user == self.user and self.app in (None, thread.app)

    def among_damaged(self, txn: Reader, uids: set[bytes]) -> set[bytes]:
        """A damaged thread's row cannot say whose it is, so the indexes decide."""
        if uids:
            uids = damaged.having(txn, self.namespace, uids, keys.USER, self.user)
        if uids and self.app is not None:
            uids = damaged.having(txn, self.namespace, uids, keys.APP, self.app)
        return uids

    def visit_threads(
        self, txn: Txn, visit: Callable[[Txn, ThreadRow], None]
    ) -> tuple[int, set[bytes]]:
        """Visit each sound thread. Return their number, and the uids of the damaged ones."""

        def is_included(txn: Txn, uid: bytes) -> bool | None:
            if (thread := threads.if_sound(txn, uid)) is None:
                return None
            if included := self.includes(thread.info):
                visit(txn, thread)
            return included

        uids = [keys.trailing_id(place) for place, _ in txn.scan(self.thread_index)]
        outcomes = dict(zip(uids, paging.load_each(txn, is_included, uids), strict=True))
        unreadable = {uid for uid, outcome in outcomes.items() if outcome is None}
        return sum(map(bool, outcomes.values())), self.among_damaged(txn, unreadable)


def named_by(
    namespace: str, request: v1.EraseRequest | v1.DumpUserRequest | v1.CountUserRequest
) -> UserData:
    if not request.HasField("user"):
        raise InvalidInput("user is missing; name the user whose data is meant")
    return UserData(namespace, request.user, request.app if request.HasField("app") else None)


def count(txn: Reader, call: Call, request: v1.CountUserRequest) -> v1.CountUserResponse:
    data = named_by(call.namespace, request)
    sound, unreadable = data.visit_threads(txn, lambda txn, thread: None)

    def rows_in(table: Callable[[bytes], bytes]) -> int:
        return sum(1 for _ in txn.scan(table(data.owner_prefix)))

    return v1.CountUserResponse(
        threads=sound + len(unreadable),
        state_keys=rows_in(keys.shared_state),
        artifacts=rows_in(keys.reference),
        records=rows_in(keys.record),
    )
