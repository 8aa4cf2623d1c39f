"""The filter that List, Search, Recall, Usage and Redact share."""

from collections.abc import Callable

from threadd import v1
from threadd.common.limits import Limits
from threadd.daemon.core import annotations, confinement, threads, times
from threadd.daemon.core.confinement import Confined
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow

Test = Callable[[v1.Thread], bool]

_EXACT_FIELDS = ("provider", "cwd", "app", "user", "archived", "waiting")


class Matcher:
    """A filter, checked and ready to apply."""

    def __init__(self, namespace: str, wanted: v1.Filter, limits: Limits) -> None:
        self._namespace = namespace
        self._test = _test_of_fields(wanted, limits)
        self._annotations = annotations.filter_terms(wanted, limits)
        # The index prefixes that each list all the threads that pass, among others.
        self.terms = threads.terms(namespace, wanted)
        self.terms += [keys.term(namespace, keys.ANNOTATION, term) for term in self._annotations]
        if isinstance(namespace, Confined) and namespace.user:
            # Another index would show others' threads in resume tokens and counts of damage.
            self.terms = [namespace.user_index]

    def passes(self, txn: Reader, row: ThreadRow) -> bool:
        return (
            self._test(info := row.info)
            and row.namespace == self._namespace
            and confinement.reaches(self._namespace, info)
            and all(annotations.has_term(txn, row, term) for term in self._annotations)
        )


def _test_of_fields(wanted: v1.Filter, limits: Limits) -> Test:
    limits.check("max_metadata_pairs", len(wanted.tags), "the filter's number of tags")
    limits.check(
        "max_metadata_pairs", len(wanted.metadata), "the filter's number of metadata pairs"
    )
    limits.check("max_fields_bytes", wanted.ByteSize(), "the filter")
    tests = [
        _equals(name, getattr(wanted, name)) for name in _EXACT_FIELDS if wanted.HasField(name)
    ]
    for name in ("created", "updated"):
        low, high = time_range(wanted, name)
        if low is not None or high is not None:
            tests.append(_between(f"{name}_at", low, high))
    if tags := set(wanted.tags):
        tests.append(lambda thread: tags.issubset(thread.tags))
    if pairs := dict(wanted.metadata):
        tests.append(lambda thread: all(thread.metadata.get(k) == v for k, v in pairs.items()))
    text, in_cwd = wanted.contains.casefold(), wanted.cwd_contains.casefold()
    if wanted.contains_both:
        tests += [_contains(text, ""), _contains("", in_cwd)]
    elif text or in_cwd:
        tests.append(_contains(text, in_cwd))
    return tests[0] if len(tests) == 1 else lambda thread: all(test(thread) for test in tests)


def time_range(wanted: v1.Filter, name: str) -> tuple[int | None, int | None]:
    """The bounds on `created` or `updated`. The first is inclusive, and the second exclusive."""
    low, high = f"{name}_after", f"{name}_before"
    return (
        times.optional(wanted, low, f"filter.{low}"),
        times.optional(wanted, high, f"filter.{high}"),
    )


def _equals(name: str, value: object) -> Test:
    return lambda thread: bool(getattr(thread, name) == value)


def _between(name: str, low: int | None, high: int | None) -> Test:
    def test(thread: v1.Thread) -> bool:
        time = times.nanos(getattr(thread, name))
        return (low is None or time >= low) and (high is None or time < high)

    return test


def _contains(text: str, in_cwd: str) -> Test:
    def test(thread: v1.Thread) -> bool:
        if (in_cwd or text) in thread.cwd.casefold():
            return True
        fields = (thread.id, thread.title, thread.first_message, thread.summary)
        return bool(text) and any(text in field.casefold() for field in fields)

    return test
