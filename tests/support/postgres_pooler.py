"""A real PgBouncer before a `postgres.Server`. It listens only on a socket of its own."""

import os
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from support import postgres
from support.clients import wait_until

# The deployment guide asks for this many server connections for each daemon.
_POOL_FOR_EACH_DAEMON = 4


class PgBouncer:
    """Started by a `with` block, which also removes it."""

    def __init__(self, server, daemons, mode="transaction"):
        self._server, self._size, self._mode = server, _POOL_FOR_EACH_DAEMON * daemons, mode
        # Debian keeps it off the PATH of all but root.
        self._program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
        if self._program is None:
            pytest.skip("PgBouncer is not installed")

    def __enter__(self):
        self.directory = postgres.directory_for("pgbouncer")
        self._configure()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)

    def url(self, direct_url):
        """The URL of the same database through the pooler."""
        return f"postgresql://postgres@{urlsplit(direct_url).path}?host={self.directory}&port=6432"

    def flags(self, direct_url):
        return ["--store", self.url(direct_url), "--store-direct", direct_url]

    def start(self):
        (socket := self.directory / ".s.PGSQL.6432").unlink(missing_ok=True)
        self._process = postgres.spawn([self._program, "--quiet", "settings.ini"], self.directory)
        wait_until(lambda: socket.exists() or self._process.poll() is not None)
        assert socket.exists(), (self.directory / "log").read_text()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def lead_to(self, server):
        """As a managed service does after a failover."""
        self._server = server
        self._configure()
        self._process.send_signal(signal.SIGHUP)

    def _configure(self):
        # Taking the connections in turns exposes any reliance on a session.
        (self.directory / "settings.ini").write_text(
            f"[databases]\n* = host={self._server.directory} port=5432 user=postgres\n"
            f"[pgbouncer]\nunix_socket_dir = {self.directory}\nlisten_port = 6432\nlogfile = log\n"
            f"auth_type = any\npool_mode = {self._mode}\ndefault_pool_size = {self._size}\n"
            "server_round_robin = 1\nserver_login_retry = 1\n"
        )
        # PgBouncer may run as another user, and a test that ran `serve` has left a strict umask.
        (self.directory / "settings.ini").chmod(0o644)
