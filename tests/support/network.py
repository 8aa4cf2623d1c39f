"""Helpers for tests of the TCP listener, which is always on loopback."""

import importlib
import pkgutil
import secrets
import uuid

import threadd
from threadd import v1
from threadd.testing import Daemon

ON_LOOPBACK = ["--listen", "127.0.0.1:0"]
METHODS = {
    method.name: method
    for module in pkgutil.iter_modules(v1.__path__, "threadd.v1.")
    if module.name.endswith("_pb2")
    for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def mint(daemon, access, *namespaces, name=None):
    """A new token's secret. Without namespaces, it is for all."""
    secret = secrets.token_urlsafe(32)
    token = v1.Token(
        name=name or uuid.uuid4().hex,
        access=f"ACCESS_{access.upper()}",
        namespaces=namespaces,
        all_namespaces=not namespaces,
    )
    with daemon.connect() as db:
        db.call(v1.CreateTokenRequest(token=token, secret=secret))
    return secret


def tcp_address(daemon):
    with daemon.connect() as db:
        return db.stats().listen


class Listening(Daemon):
    """A daemon that also serves TCP, at `tcp`."""

    def __init__(self, *flags, home=None):
        super().__init__(home, [*map(str, flags), *ON_LOOPBACK])

    def start(self):
        super().start()
        self.tcp = tcp_address(self)
        return self

    def remote(self, token, namespace=None, **options):
        return threadd.connect(self.tcp, token=token, namespace=namespace, **options)
