"""One request: its parameters, and the way to answer it with a page."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

import threadd.aio
from threadd.apps.web.jinja import link, render
from threadd.common.errors import InvalidInput, quoted


@dataclass
class Visit:
    """A request and its client. An empty parameter, from a blank field, counts as absent."""

    request: Request
    db: threadd.aio.Client

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def texts(self, name: str) -> list[str]:
        return [value for value in self.request.query_params.getlist(name) if value]

    def number(self, name: str) -> int:
        value = self.text(name) or "0"
        if not re.fullmatch(r"[0-9]{1,18}", value):
            raise InvalidInput(f"{name} is {quoted(value)}; give a whole number")
        return int(value)

    def choice(self, name: str, choices: Collection[str]) -> str:
        """The parameter's value, which must be one of `choices` and defaults to the first."""
        value = self.text(name) or next(iter(choices))
        if value not in choices:
            known = ", ".join(filter(None, choices))
            raise InvalidInput(f"{name} is {quoted(value)}; give one of {known}")
        return value

    def midnight(self, name: str, days_later: int = 0) -> datetime | None:
        if not (value := self.text(name)):
            return None
        try:
            day = date.fromisoformat(value) + timedelta(days_later)
            return datetime.combine(day, time()).astimezone()
        except (ValueError, OverflowError):
            raise InvalidInput(f"{name} is {quoted(value)}; give a day like 2026-03-01") from None

    async def thread(self, name: str = "id") -> threadd.aio.Thread:
        if not self.text(name):
            raise InvalidInput(f"the address lacks {name}, a thread's id")
        return await self.db.thread(self.text(name))

    def changed(self, page: str, /, **changes: Any) -> str:
        """A link to `page` with this request's parameters, overridden by `changes`."""
        return link(
            page, **{name: self.texts(name) for name in self.request.query_params} | changes
        )

    async def html(self, template: str, **values: Any) -> str:
        return await render(template, visit=self, namespace=self.db.namespace, **values)

    async def page(self, template: str, **values: Any) -> Response:
        return HTMLResponse(await self.html(template, **values))
