"""A socket in front of a daemon's, whose connections break on request."""

import math
import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import unquote

from threadd.common.home import socket_address


def _path(address):
    return unquote(address.removeprefix("unix:"))


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, daemon):
        self.address = socket_address(path)
        super().__init__(_path(self.address), None)
        self.cuts = 0
        self._daemon = _path(daemon.address)
        self._allowances = []
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def cut_after(self, *allowances):
        """Break the connection once so many more bytes have passed, either way; and again."""
        self._allowances = list(allowances)

    def finish_request(self, client, _):
        with socket.socket(socket.AF_UNIX) as daemon, suppress(OSError):
            daemon.connect(self._daemon)
            while True:
                source = select.select([client, daemon], [], [])[0][0]
                data = source.recv(65536)
                if not data or not self._allows(len(data)):
                    return
                (daemon if source is client else client).sendall(data)

    def _allows(self, size):
        left = (self._allowances.pop(0) if self._allowances else math.inf) - size
        if left < 0:
            self.cuts += 1
        else:
            self._allowances.insert(0, left)
        return left >= 0

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
