"""Evaluates the store's search filters and namespace conditions."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from langgraph.store.base import MatchCondition

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERS)


def compiled(filter: Mapping[str, Any] | None) -> Callable[[Any], bool]:
    """Compile a filter to a predicate. A bad filter fails here, even if the store is empty."""
    conditions = _conditions((), filter or {})
    return lambda value: all(_holds(_at(value, path), *rest) for path, *rest in conditions)


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    labels, path = namespace, condition.path
    if condition.match_type == "suffix":
        labels, path = labels[::-1], path[::-1]
    pairs = zip(labels, path, strict=False)
    return len(labels) >= len(path) and all(wanted in ("*", label) for label, wanted in pairs)


def _conditions(path: tuple[str, ...], filter: Mapping[str, Any]) -> list[Any]:
    found = []
    for key, wanted in filter.items():
        if key.startswith("$"):
            if key not in _OPERATORS or not path:
                raise ValueError(f"{key} is no operator here: give a field {', '.join(_OPERATORS)}")
            found.append((path, key, _as_stored(wanted)))
        elif isinstance(wanted, Mapping) and wanted:
            found += _conditions((*path, *key.split(".")), wanted)
        else:
            found.append(((*path, *key.split(".")), "$eq", _as_stored(wanted)))
    return found


def _as_stored(wanted: Any) -> Any:
    """Pass a value through JSON, so that a tuple or a datetime equals its stored form."""
    return wanted if isinstance(wanted, int | float) else orjson.loads(orjson.dumps(wanted))


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _holds(value: Any, name: str, wanted: Any) -> bool:
    if name == "$eq":
        return bool(value == wanted)
    if value is None:  # as with NULL in SQL, a missing field fails every other comparison
        return False
    if name == "$ne":
        return bool(value != wanted)
    if isinstance(wanted, int | float) and isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return False
    kind = int | float if isinstance(wanted, int | float) else str
    return isinstance(value, kind) and isinstance(wanted, kind) and _ORDERS[name](value, wanted)
