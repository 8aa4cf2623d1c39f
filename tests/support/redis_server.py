"""A real Redis in a temporary directory. It listens only on a socket there."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import redis
from support.clients import wait_until


class RedisServer:
    """Started by a `with` block, which also removes it. It writes all that it may to disk."""

    def __enter__(self):
        if shutil.which("redis-server") is None:
            pytest.skip("Redis is not installed")
        self.directory = Path(tempfile.mkdtemp(prefix="redis-"))
        self._socket = self.directory / "socket"
        self.url = f"unix://{self._socket}"
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)

    @property
    def pid(self):
        return self._process.pid

    def connect(self):
        return redis.Redis.from_url(self.url)

    def start(self):
        self._socket.unlink(missing_ok=True)
        listening = ["--port", "0", "--unixsocket", self._socket]
        command = ["redis-server", *listening, "--appendonly", "yes", "--logfile", "log"]
        self._process = subprocess.Popen(command, cwd=self.directory)
        wait_until(self._socket.exists)

    def kill(self):
        self._process.kill()
        self._process.wait()
