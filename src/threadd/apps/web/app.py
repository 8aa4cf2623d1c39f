"""The viewer's routes. All pages are in one directory, so relative links keep the secret key."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import threadd.aio
from threadd.apps.web import conversation, files, forks, front_page, listing, live, usage
from threadd.apps.web.visit import Visit

VIEWS = {
    "/": front_page.page,
    "/results": front_page.results,
    "/changed": listing.changed,
    "/thread": conversation.page,
    "/turns": conversation.turns,
    "/turn": conversation.whole_turn,
    "/matches": conversation.matches,
    "/live": live.updates,
    "/tree": forks.tree,
    "/compare": forks.compare,
    "/usage": usage.page,
    "/media": files.media,
    "/a/{code}": files.short_link,
}
PROBLEMS: dict[type[Exception], tuple[int, str]] = {
    threadd.NotFound: (404, "Not found"),
    threadd.InvalidInput: (400, "That cannot be shown"),
    threadd.Unavailable: (503, "The daemon does not answer"),
}


class _Static(StaticFiles):
    """Serves static files, which are the only replies that a browser may cache."""

    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers["Cache-Control"] = "private, max-age=600"
        return response


def application(db: threadd.aio.Client) -> Starlette:
    async def answer(view: Callable[[Visit], Awaitable[Response]], request: Request) -> Response:
        return await view(Visit(request, db))

    routes = [Route(path, partial(answer, view)) for path, view in VIEWS.items()]
    static = Mount("/static", _Static(directory=Path(__file__).with_name("static")))

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, heading = error.status_code, error.detail
            detail = "The viewer has no such page."
        else:
            status, heading = PROBLEMS.get(type(error), (500, "That failed"))
            detail = str(error)
        if "text/html" not in request.headers.get("accept", ""):
            return PlainTextResponse(detail, status)
        root = request.scope.get("app_root_path", request.scope["root_path"]) + "/"
        page = await Visit(request, db).page("problem", heading=heading, detail=detail, root=root)
        page.status_code = status
        return page

    return Starlette(
        routes=[*routes, static], exception_handlers={threadd.Error: explain, 404: explain}
    )
