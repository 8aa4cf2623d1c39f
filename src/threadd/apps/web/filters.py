"""Reads the filters for List and Search from a URL's query parameters."""

from typing import Any

from threadd.apps.web.visit import Visit
from threadd.common.errors import InvalidInput, quoted

TEXTS = ("provider", "cwd", "app", "user", "contains", "cwd_contains")
ARCHIVED = {"": None, "yes": True, "no": False}


def chosen(visit: Visit) -> dict[str, Any]:
    """The fields of a Filter that are set. A range of days includes both ends."""
    fields = {name: visit.text(name) or None for name in TEXTS} | {
        "updated_after": visit.midnight("since"),
        "updated_before": visit.midnight("until", days_later=1),
        "created_after": visit.midnight("created_since"),
        "created_before": visit.midnight("created_until", days_later=1),
        "tags": visit.texts("tag") or None,
        "metadata": dict(map(_pair, visit.texts("meta"))) or None,
        "archived": ARCHIVED[visit.choice("archived", ARCHIVED)],
    }
    return {name: value for name, value in fields.items() if value is not None}


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"the metadata filter is {quoted(text)}; write it as KEY=VALUE")
    return key, value
