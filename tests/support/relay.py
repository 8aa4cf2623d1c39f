"""Sockets in front of a daemon's, whose connections break on request."""

import math
import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from support.web_drivers import URLS

from threadd.common.home import socket_address


def _path(address):
    return unquote(address.removeprefix("unix:"))


class Forwarder(socketserver.ThreadingTCPServer):
    """Copies bytes both ways. `tap()` gives a generator for each connection, which is sent each
    piece and whether the client sent it, and yields whether it may pass."""

    daemon_threads = True

    def __init__(self, family, own, target, tap):
        self.address_family = family
        super().__init__(own, None)
        self._target, self._tap, self._clients = target, tap, set()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    @classmethod
    def for_http(cls, address, daemon, tap):
        """Lets the drivers that use fetch reach the daemon by `address` too."""
        target = urlsplit(URLS[daemon.address])
        self = cls(socket.AF_INET, ("127.0.0.1", 0), (target.hostname, target.port), tap)
        URLS[address] = f"http://127.0.0.1:{self.server_address[1]}"
        return self

    def finish_request(self, client, _):
        tap = self._tap()
        next(tap)
        self._clients.add(client)
        with socket.socket(self.address_family) as daemon, suppress(OSError):
            daemon.connect(self._target)
            while True:
                source = select.select([client, daemon], [], [])[0][0]
                data = source.recv(65536)
                if not data or not tap.send((data, source is client)):
                    break
                (daemon if source is client else client).sendall(data)
        self._clients.remove(client)
        tap.close()

    def break_connections(self):
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.server_close()


class Relay:
    def __init__(self, path, daemon):
        self.address = socket_address(path)
        self.cuts = 0
        self._allowances = []
        own, target = _path(self.address), _path(daemon.address)
        self._forwarders = [Forwarder(socket.AF_UNIX, own, target, self._tap)]
        if daemon.address in URLS:
            self._forwarders.append(Forwarder.for_http(self.address, daemon, self._tap))

    def cut_after(self, *allowances):
        """Break the connection once so many more bytes have passed, either way; and again."""
        self._allowances = list(allowances)

    def _tap(self):
        data, _ = yield
        while True:
            data, _ = yield self._allows(len(data))

    def _allows(self, size):
        left = (self._allowances.pop(0) if self._allowances else math.inf) - size
        if left < 0:
            self.cuts += 1
        else:
            self._allowances.insert(0, left)
        return left >= 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for forwarder in self._forwarders:
            forwarder.close()
