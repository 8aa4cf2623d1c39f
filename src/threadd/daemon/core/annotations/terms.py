"""Checks annotations, and makes the terms by which threads are found through them.

An annotation has two terms: one for its name, and one for its name and value.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import Limits, check_name
from threadd.daemon.storage import keys


class Annotation(NamedTuple):
    value: str
    terms: tuple[bytes, bytes]


def checked(values: Mapping[str, str], limits: Limits, field: str) -> dict[str, Annotation]:
    check_size(values, limits, field)
    found = {}
    for name, value in values.items():
        check_name(name, f"a name in {field}")
        if not name:
            raise InvalidInput(f"a name in {field} is empty; name the annotation")
        parsed = jsontext.loads(value, f"{field}[{quoted(name)}]", limits.max_json_depth)
        found[name] = Annotation(value, _terms(name, parsed))
    return found


def check_size(values: Mapping[str, str], limits: Limits, subject: str) -> None:
    limits.check("max_metadata_pairs", len(values), f"the number of {subject}")
    size = sum(len(name.encode()) + len(value.encode()) for name, value in values.items())
    limits.check("max_annotation_bytes", size, f"the sum of {subject}")


def terms_of(name: str, value: str) -> tuple[bytes, bytes]:
    """The terms of a stored annotation."""
    return _terms(name, jsontext.loads(value, "an annotation", len(value)))


def filter_terms(wanted: v1.Filter, limits: Limits) -> list[bytes]:
    limits.check("max_metadata_pairs", len(wanted.annotated), "the number of filter.annotated")
    valued = checked(wanted.annotations, limits, "filter.annotations").values()
    return [*map(_name_term, wanted.annotated), *(annotation.terms[1] for annotation in valued)]


def _name_term(name: str) -> bytes:
    return keys.digest(f"{len(name)}:{name}")


def _terms(name: str, value: Any) -> tuple[bytes, bytes]:
    return _name_term(name), keys.digest(f"{len(name)}:{name}{jsontext.canonical(_plain(value))}")


def _plain(value: Any) -> Any:
    """The value with one spelling for each number, so that 1.0 is found as 1."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return value
    sign, digits, exponent = Decimal(value).as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    scale = int(exponent) + len(digits) - len(significant)
    return jsontext.Raw(f"{'-' * sign}{significant}e{scale}" if significant else "0")
