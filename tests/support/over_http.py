"""Helpers for tests of `serve --http`, which is always on loopback."""

import json
import ssl

import httpx
from support.network import Listening, mint

from threadd.daemon.server.handlers import METHODS


def path_of(method):
    return f"/{METHODS[method].containing_service.full_name}/{method}"


def reason_of(failure):
    """From a response, or from the body of an error."""
    body = failure.json() if isinstance(failure, httpx.Response) else failure
    return body["details"][0]["debug"]["reason"]


class ServingHttp(Listening):
    """A daemon that serves HTTP at `url`, as well as gRPC at `tcp`. Port 0 picks each."""

    def __init__(self, *flags, home=None):
        super().__init__("--http", "127.0.0.1:0", *flags, home=home)

    def start(self):
        super().start()
        self.url = self.http_url
        return self

    def web(self, token=None, namespace="default", **options):
        """A caller with this token, or else with a new one that allows everything."""
        headers = {
            "authorization": f"Bearer {token or mint(self, 'admin')}",
            "threadd-namespace": namespace,
        }
        return Web(base_url=self.url, headers=headers, **options)

    def stranger(self, **options):
        return Web(base_url=self.url, **options)


class Web(httpx.Client):
    """Speaks plain JSON, as curl or `fetch` would."""

    def __init__(self, **options):
        # The default context would load every public authority, which takes longer than a test.
        options.setdefault("verify", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        super().__init__(trust_env=False, timeout=60, **options)

    def attempt(self, method, /, **fields):
        return self.post(path_of(method), json=fields)

    def call(self, method, /, **fields):
        """The reply or, if the method streams, a list of its pages."""
        response = self.attempt(method, **fields)
        assert response.status_code == 200, response.text
        pages = [json.loads(line) for line in response.content.splitlines()]
        return pages if METHODS[method].server_streaming else pages[0]


def sent_events(response):
    """Each block of a stream of server-sent events, as a dict of its fields."""
    block = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            block[name] = json.loads(value) if name == "data" else value
        else:
            yield block
            block = {}
