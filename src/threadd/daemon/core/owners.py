"""Who owns state, records and references: a thread, an app's user, an app, or the namespace."""

from typing import NamedTuple

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import check_name
from threadd.daemon.core import threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow


class Owner(NamedTuple):
    namespace: str
    key: bytes
    scope: v1.Scope
    thread: ThreadRow | None = None

    @property
    def names(self) -> v1.Scope | None:
        """The scope of a user or an app. Their rows store it, as a key holds only its digest."""
        return self.scope if self.scope.WhichOneof("owner") in ("user", "app") else None


def resolve(txn: Reader, namespace: str, scope: v1.Scope) -> Owner:
    match scope.WhichOneof("owner"):
        case "thread_id":
            row = threads.load(txn, namespace, scope.thread_id, "scope.thread_id")
            # The namespace may be confined, which limits where the thread's state keys lead.
            return of_thread(row)._replace(namespace=namespace)
        case "user":
            check_name(scope.user.app, "scope.user.app")
            check_name(scope.user.user, "scope.user.user")
            return of_user(namespace, scope.user.app, scope.user.user)
        case "app":
            check_name(scope.app, "scope.app")
            return of_app(namespace, scope.app)
        case "namespace" if scope.namespace:
            return of_namespace(namespace)
    raise InvalidInput("scope is missing; name a thread, a user, an app or the namespace")


def of_thread(row: ThreadRow) -> Owner:
    return Owner(row.namespace, keys.thread_owner(row.uid), v1.Scope(thread_id=row.info.id), row)


def of_user(namespace: str, app: str, user: str) -> Owner:
    if isinstance(namespace, Confined) and user != namespace.whole_user:
        raise namespace.refusal("what that user owns")
    scope = v1.Scope(user=v1.AppUser(app=app, user=user))
    return Owner(namespace, keys.user_owner(namespace, user, app), scope)


def of_app(namespace: str, app: str) -> Owner:
    if isinstance(namespace, Confined):
        raise namespace.refusal("what an app owns")
    return Owner(namespace, keys.app_owner(namespace, app), v1.Scope(app=app))


def of_namespace(namespace: str) -> Owner:
    if isinstance(namespace, Confined):
        raise namespace.refusal("what the namespace owns")
    return Owner(namespace, keys.namespace_owner(namespace), v1.Scope(namespace=True))
