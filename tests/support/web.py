"""Runs `threadd web`, and asks it for things without a browser."""

import http.client
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from support.cli import Cli


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    data: bytes

    @property
    def text(self):
        return self.data.decode()


class Viewer:
    def __init__(self, process):
        self.process = process
        self.link = process.stdout.readline().decode().strip()
        assert self.link, process.stderr.read().decode()
        self.port, self.root = urlsplit(self.link).port, urlsplit(self.link).path

    def url(self, page="", **parameters):
        return self.link + page + (f"?{urlencode(parameters, doseq=True)}" if parameters else "")

    def get(self, page="", **parameters):
        return self.request(self.root + self.url(page, **parameters).removeprefix(self.link))

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, path, headers={"Accept": "text/html", **headers})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()


@contextmanager
def viewing(daemon, namespace, *flags, env=None):
    """A viewer that must have logged nothing but its greeting when the block ends."""
    with Cli(daemon.home, namespace).started("web", *flags, env=env) as process:
        yield Viewer(process)
        process.terminate()
        log = process.communicate()[1].decode()
        assert len(log.splitlines()) == 1, log


def say(thread, *texts):
    """The user and the assistant take turns."""
    roles = ("user", "assistant")
    thread.append(*({"role": roles[n % 2], "content": text} for n, text in enumerate(texts)))
    return thread
