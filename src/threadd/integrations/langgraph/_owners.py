"""Says whose records hold a store's items: a user's, if the namespace matches a pattern."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from threadd import InvalidInput, v1
from threadd.integrations.langgraph._link import Link

Namespace = tuple[str, ...]
# A user's name, or None for the items that belong to no user.
Owner = str | None

_USER, _ANY = "{user}", "*"


class Owners:
    def __init__(self, patterns: Iterable[Sequence[str]], app: str) -> None:
        self._patterns, self._app = list(patterns), app
        for pattern in self._patterns:
            if isinstance(pattern, str) or list(pattern).count(_USER) != 1:
                raise InvalidInput(
                    f"{pattern!r} in user_namespaces is no tuple of labels with one {_USER!r};"
                    f' write it as in [("memories", "{_USER}")]'
                )
        # The prefixes under which items may still lie that were stored without the patterns.
        self.unmoved = {
            tuple(takewhile(lambda label: label not in (_USER, _ANY), pattern))
            for pattern in self._patterns
        }

    def of(self, namespace: Namespace) -> Owner:
        for pattern in self._agreeing(namespace):
            if len(pattern) <= len(namespace):
                return namespace[pattern.index(_USER)]
        return None

    async def under(self, link: Link, prefix: Namespace) -> set[Owner]:
        """All that may hold an item whose namespace starts with the prefix."""
        found: set[Owner] = set()
        for pattern in self._agreeing(prefix):
            if (place := pattern.index(_USER)) >= len(prefix):
                return {None, *await self._users(link)}
            found.add(prefix[place])
            if len(pattern) <= len(prefix):
                return found
        return {None, *found}

    def scope(self, owner: Owner) -> v1.Scope:
        if owner is None:
            return v1.Scope(namespace=True)
        return v1.Scope(user=v1.AppUser(app=self._app, user=owner))

    def _agreeing(self, labels: Namespace) -> Iterable[Sequence[str]]:
        """The patterns that agree with the labels, as far as both go."""
        for pattern in self._patterns:
            pairs = zip(pattern, labels, strict=False)
            if all(wanted in (label, _USER, _ANY) for wanted, label in pairs):
                yield pattern

    async def _users(self, link: Link) -> list[str]:
        pages = await link.pages(v1.ListScopesRequest())
        users = (scope.user for page in pages for scope in page.scopes if scope.HasField("user"))
        return [each.user for each in users if each.app == self._app]
