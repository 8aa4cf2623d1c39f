"""Checks each request's host and secret key, and adds security headers to each reply."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Only the name is checked, which is enough to stop DNS rebinding. Any port is allowed, so that a
# tunnel works.
OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types viewer"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Guard:
    """Serves an app under `/KEY/`.

    The key is in the path because a cookie would also go to every other server on loopback.
    """

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._key = key
        # A single-use token that redirects to the key. The browser is launched with it instead of
        # the key, because other users can read a process's arguments.
        self.ticket = secrets.token_urlsafe(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._choose(scope)({**scope, "root_path": f"/{self._key}"}, receive, send_guarded)

    def _choose(self, scope: Scope) -> ASGIApp:
        if not OUR_HOST.fullmatch(Headers(scope=scope).get("host", "")):
            return PlainTextResponse("This viewer answers only at 127.0.0.1 and localhost.\n", 403)
        given, slash, _ = scope["path"].removeprefix("/").partition("/")
        if _same(given, self._key):
            return self._app if slash else RedirectResponse(f"/{self._key}/")
        if _same(given, self.ticket):
            self.ticket = secrets.token_urlsafe(16)
            return RedirectResponse(f"/{self._key}/")
        return PlainTextResponse(
            "This address lacks the viewer's key. Open the link that `threadd web` printed.\n", 403
        )


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
