"""The filters for List and Search: those in a URL's query parameters, and those to offer."""

from typing import Any

from threadd import v1
from threadd.apps import tools
from threadd.apps.web.visit import Visit
from threadd.common.errors import InvalidInput, quoted

TEXTS = ("provider", "cwd", "app", "user", "contains", "cwd_contains")
ARCHIVED = {"": None, "yes": True, "no": False}


def chosen(visit: Visit) -> v1.Filter:
    """A thread must pass every filter that is set. A range of days includes both ends."""
    fields: dict[str, Any] = {name: visit.text(name) or None for name in TEXTS}
    fields |= {
        "contains_both": bool(visit.text("contains") and visit.text("cwd_contains")),
        "updated_after": visit.midnight("since"),
        "updated_before": visit.midnight("until", days_later=1),
        "created_after": visit.midnight("created_since"),
        "created_before": visit.midnight("created_until", days_later=1),
        "tags": visit.texts("tag"),
        "metadata": dict(map(_pair, visit.texts("meta"))),
        "archived": ARCHIVED[visit.choice("archived", ARCHIVED)],
    }
    return v1.Filter(**fields)


def choices(listed: v1.ListResponse) -> dict[str, v1.Facet]:
    """The values to offer in each field of the form. Tags that name a tool have their own field."""
    given = {facet.field: facet for facet in listed.facets}
    # An older daemon reports no facets, and any value may then be typed.
    unknown = v1.Facet(incomplete=True)
    tags = given.get("tags", unknown)
    return {name: given.get(name, unknown) for name in ("provider", "app", "user")} | {
        "cwd": v1.Facet(values=listed.cwds, incomplete=True),
        "tool": v1.Facet(
            values=sorted(tool for tool in tools.names() if tags.incomplete or tool in tags.values)
        ),
        "tag": v1.Facet(
            values=[tag for tag in tags.values if tag not in tools.names()],
            incomplete=tags.incomplete,
        ),
    }


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"the metadata filter is {quoted(text)}; write it as KEY=VALUE")
    return key, value
