"""What the plain routes share. Each makes one call of the API, through the dispatch chain."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, quote

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from threadd.common.errors import InvalidInput
from threadd.daemon.server import faults
from threadd.daemon.server.dispatch import NAMESPACE_HEADER, Dispatcher
from threadd.daemon.server.http import errors, plain_json
from threadd.daemon.server.http.bodies import Bodies
from threadd.daemon.server.http.call import Call

TOKEN_COOKIE = "threadd_token"
_TOKEN, _NAMESPACE = "access_token", "namespace"


class Route:
    """An ASGI application, whose call lasts until the response has been sent."""

    def __init__(
        self,
        respond: Callable[[Request, Call, Bodies], Awaitable[Response]],
        dispatcher: Dispatcher,
        bodies: Bodies,
    ) -> None:
        self._respond, self._dispatcher, self._bodies = respond, dispatcher, bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        address = f"{request.client.host}:{request.client.port}" if request.client else ""
        call = Call(self._dispatcher, address)
        try:
            try:
                response = await self._respond(request, call, self._bodies)
            except ClientDisconnect:
                return
            except Exception as error:
                response = errors.response(faults.reportable(self._respond.__name__, error))
            await response(scope, receive, send)
        finally:
            await call.close()


def headers_of(request: Request) -> dict[str, str]:
    """An EventSource or an <img> can set no header, so the query or a cookie may stand for one.

    A cookie counts only for reading, because a browser also sends it for another site's form.
    """
    headers, query = dict(request.headers), _query(request)
    if _NAMESPACE in query:
        headers.setdefault(NAMESPACE_HEADER, quote(query[_NAMESPACE]))
    token = query.get(_TOKEN) or request.cookies.get(TOKEN_COOKIE)
    # Behind a proxy that asks for a password, a browser sends that in each request's header.
    has_bearer = headers.get("authorization", "").lower().startswith("bearer ")
    if token and not has_bearer and request.method in ("GET", "HEAD"):
        headers["authorization"] = f"Bearer {token}"
    return headers


def fill(message: Message, request: Request) -> None:
    """Set the message's fields from the query, as in `?scope.threadId=trip&name=map.png`."""
    for path, text in _query(request).items():
        if path in (_TOKEN, _NAMESPACE):
            continue
        value: Any = text
        descriptor: Any = message.DESCRIPTOR
        for name in (names := path.split(".")):
            field = descriptor and plain_json.fields_of(descriptor).get(name)
            descriptor = field and field.message_type
        if field and field.type == FieldDescriptor.TYPE_BOOL:
            value = {"true": True, "false": False}.get(text, text)
        for name in reversed(names):
            value = {name: value}
        plain_json.parse(value, message)


def _query(request: Request) -> dict[str, str]:
    try:
        text = request.scope["query_string"].decode()
        return dict(parse_qsl(text, keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise InvalidInput("the query must be percent-encoded UTF-8") from None
