# Generated from ../aio/state.py by `make generate`.
"""State: JSON values by key, owned by a thread, user, app or namespace."""

from collections.abc import Mapping, Sequence
from typing import Any

from threadd import v1
from threadd.client.arguments import UNSET, build, json_values
from threadd.client.sync import runtime
from threadd.client.sync.connection import Connection
from threadd.client.views import parse_values
from threadd.common.errors import Conflict, Reason


class State(runtime.StateBase):
    """An owner's state. Nothing is cached: to change a list or dict in it, set it again."""

    def __init__(self, connection: Connection, scope: v1.Scope) -> None:
        self._connection = connection
        self._scope = scope

    def read(self, *keys: str) -> dict[str, Any]:
        """The values of those keys that are set, or the whole state if no key is given."""
        request = build(v1.GetStateRequest, scope=self._scope, keys=keys)
        return parse_values((self._connection.call(request)).values)

    def write(
        self,
        values: Mapping[str, Any] | None = None,
        *,
        delete: Sequence[str] = (),
        expected: Mapping[str, Any] | None = None,
        request_id: str | None = None,
    ) -> list[str]:
        """Set and delete keys all together, and return those that changed.

        Raises Conflict unless each key in `expected` has that value, or none for UNSET.
        """
        expected = expected or {}
        present = {key: value for key, value in expected.items() if value is not UNSET}
        request = build(
            v1.SetStateRequest,
            request_id=request_id,
            scope=self._scope,
            values=json_values(values),
            delete_keys=delete,
            expected=dict.fromkeys(expected, "") | json_values(present),
        )
        return list((self._connection.call(request)).changed_keys)

    def get(self, key: str, default: Any = None) -> Any:
        return (self.read(key)).get(key, default)

    def set(self, key: str, value: Any) -> None:
        self.write({key: value})

    def update(self, values: Any = (), /, **more: Any) -> None:
        """Set several keys all together."""
        self.write(dict(values, **more))

    def delete(self, *keys: str) -> list[str]:
        """Delete the keys, and return those that were set."""
        return self.write(delete=keys) if keys else []

    def compare_and_set(self, key: str, expected: Any, value: Any) -> bool:
        """Set the key if it holds `expected`, and say whether it did. Either may be UNSET."""
        try:
            if value is UNSET:
                self.write(delete=[key], expected={key: expected})
            else:
                self.write({key: value}, expected={key: expected})
        except Conflict as error:
            if error.reason != Reason.STATE_MISMATCH:
                raise
            return False
        return True
