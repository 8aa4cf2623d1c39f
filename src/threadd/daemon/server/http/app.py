"""Which request goes where: to Connect's library, to a plain route, or to a health check."""

from collections.abc import Iterable, Sequence
from functools import partial
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from threadd.common.errors import InvalidInput
from threadd.daemon.core.store import Store
from threadd.daemon.server.dispatch import Dispatcher
from threadd.daemon.server.http import artifacts, connect, errors, plain, streams
from threadd.daemon.server.http.bodies import Bodies

# A page may read these headers of a response, besides the few that it always may.
_EXPOSED = (
    "content-disposition",
    "etag",
    "retry-after",
    # Connect's library also serves gRPC-Web, which may send a status in the headers.
    "grpc-message",
    "grpc-status",
    "grpc-status-details-bin",
)
# Chromium keeps the answer to a preflight for no longer than this.
_PREFLIGHT_SECONDS = 7200
_PRINTABLE = bytes(range(0x20, 0x7F))


def application(store: Store, dispatcher: Dispatcher, origins: Sequence[str]) -> ASGIApp:
    bodies = Bodies(store.limits)
    route = partial(plain.Route, dispatcher=dispatcher, bodies=bodies)
    by_connect, by_lines = connect.Application(dispatcher, bodies), route(streams.lines)

    async def live(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(request: Request) -> Response:
        return await live(request) if store.is_ready else PlainTextResponse("not ready\n", 503)

    others = Router(
        [
            Route("/watch", route(streams.watch), methods=["GET"]),
            Route("/artifacts", route(artifacts.upload), methods=["POST", "PUT"]),
            Route("/artifacts", route(artifacts.download), methods=["GET"]),
            Route("/artifacts/{short_code}", route(artifacts.download), methods=["GET"]),
            Route("/livez", live),
            Route("/readyz", ready),
        ],
        redirect_slashes=False,
        default=_nothing_there,
    )

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope = {**scope, "headers": _usable(scope["headers"])}
        await choose(scope)(scope, receive, send)

    def choose(scope: Scope) -> ASGIApp:
        if (method := connect.PATHS.get(scope["path"])) is None:
            return others
        media_type = connect.media_type_of(Headers(scope=scope))
        if scope["method"] != "POST":
            return _refusal(405, f"call {method.name} with POST", {"allow": "POST"})
        if not connect.MEDIA_TYPES.fullmatch(media_type):
            return _refusal(415, f"send the request with `content-type: {connect.JSON}`")
        if method.client_streaming and media_type == connect.JSON:
            return _refusal(415, f"{method.name} is a stream; POST the file's bytes to /artifacts")
        return by_lines if method.server_streaming and media_type == connect.JSON else by_connect

    if not origins:
        return serve
    return CORSMiddleware(
        serve,
        allow_origins=origins,
        allow_methods=("GET", "HEAD", "POST", "PUT"),
        allow_headers=("*",),
        # With credentials, any site at all could read by a visitor's cookie.
        allow_credentials="*" not in origins,
        expose_headers=_EXPOSED,
        max_age=_PREFLIGHT_SECONDS,
    )


def _usable(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """The libraries read other bytes than ASCII each in its own way, so those are escaped."""
    return [
        (name, value if value.isascii() else quote(value, _PRINTABLE).encode())
        for name, value in headers
        if name not in connect.ACCEPTED_ENCODINGS
    ]


async def _nothing_there(scope: Scope, receive: Receive, send: Send) -> None:
    name = scope["path"].rpartition("/")[2]
    meant = (path for path, method in connect.PATHS.items() if method.name == name)
    problem = f"there is no such path; call {next(meant, '/threadd.v1.SERVICE/METHOD')}"
    # Connect's clients know a method that this daemon lacks by this code, with no reason.
    await JSONResponse({"code": "unimplemented", "message": problem}, 404)(scope, receive, send)


def _refusal(status: int, problem: str, headers: dict[str, str] | None = None) -> Response:
    """The library would send the same status, but with no word of the cause."""
    return JSONResponse(errors.body(InvalidInput(problem)), status, headers)
