"""Confines a call to one user or one thread.

Every rule hands its namespace to whatever finds a thread or an owner for it. So a confined call is
given a `Confined` for a namespace, and those few functions enforce it, in the rule's transaction:
`threads.find` treats a thread out of reach as absent, `Matcher` passes no such thread, and `owners`
refuses an owner out of reach. A namespace that is read back from a row is plain text again.
"""

from threadd import v1
from threadd.common.errors import PermissionDenied
from threadd.daemon.storage import keys


class Confined(str):
    """The part of a namespace that one caller may reach. As text, it is the namespace's name."""

    # At least one of these is set.
    user = ""
    thread_uid = ""

    @classmethod
    def to(cls, namespace: str, user: str, thread_uid: str) -> "Confined":
        confined = cls(namespace)
        confined.user, confined.thread_uid = user, thread_uid
        return confined

    @property
    def whole_user(self) -> str | None:
        """The user whose own state, records and artifacts are in reach, if anyone's are."""
        return None if self.thread_uid else self.user

    @property
    def user_index(self) -> bytes:
        """The prefix under which the user's threads are listed by creation."""
        return keys.term(self, keys.USER, keys.digest(self.user))

    def refusal(self, subject: str) -> PermissionDenied:
        limit = "one thread" if self.thread_uid else "one user"
        return PermissionDenied(f"the token is confined to {limit}, so it cannot use {subject}")


def reaches(namespace: str, thread: v1.Thread) -> bool:
    """Whether a caller may know of this thread of its namespace."""
    return not isinstance(namespace, Confined) or (
        namespace.user in ("", thread.user) and namespace.thread_uid in ("", thread.uid)
    )


def state_prefixes_out_of_reach(namespace: str) -> tuple[str, ...]:
    """The prefixes with which a thread's state keys lead to owners that the caller cannot reach."""
    if not isinstance(namespace, Confined):
        return ()
    return ("app:", "user:") if namespace.thread_uid else ("app:",)
