"""What the benchmarks share: sizes, text, servers and large stores, each made on first use."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import redis

from bench.corpus import Corpus
from bench.timing import timed
from tests.support import postgres
from threadd.testing import Daemon

LONG_THREAD = "long"
_PATIENCE_SECONDS = 600


class Sizes(NamedTuple):
    turns: int
    threads: int
    transcript_bytes: int
    exchanges: int
    processes: int
    rounds: int
    # How long each of the compared stores is driven in one round.
    seconds: float


FULL = Sizes(1_000_000, 100_000, 100_000_000, exchanges=200, processes=32, rounds=5, seconds=1)
QUICK = Sizes(10_000, 2_000, 3_000_000, exchanges=10, processes=2, rounds=2, seconds=0.1)


class Imported(NamedTuple):
    daemon: Daemon
    source: Path
    turns: int
    seconds: float


class Lab(ExitStack):
    """Leaving its `with` block stops every server and removes every file."""

    def __init__(self, sizes: Sizes, data: Path) -> None:
        super().__init__()
        self.sizes = sizes
        self.data = data
        self.corpus = Corpus(data)
        self.server_versions: list[str] = []
        # All benchmarks share an event loop, because gRPC logs errors for calls that outlive one.
        self.run = self.enter_context(asyncio.Runner()).run

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))

    @cached_property
    def postgres(self) -> postgres.Server:
        server: postgres.Server = self.enter_context(postgres.Server())
        self.server_versions.append(
            f"PostgreSQL {server.sql('show server_version')[0][0].split()[0]}"
        )
        return server

    @cached_property
    def redis_socket(self) -> str:
        folder = self.folder()
        socket = folder / "redis.sock"
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        command = ["redis-server", "--port", "0", "--unixsocket", str(socket), *durable]
        self.enter_context(serving(command, socket))
        with redis.Redis(unix_socket_path=str(socket)) as client:
            self.server_versions.append(f"Redis {client.info()['redis_version']}")
        return str(socket)

    def chats(self, turns: int) -> tuple[Path, int]:
        """A file of new conversations, and the exact number of its turns."""
        source = self.folder() / "chats.jsonl"
        return source, self.corpus.write_chats(source, turns)

    def import_chats(self, daemon: Daemon, turns: int) -> Imported:
        source, turns = self.chats(turns)
        seconds = timed(lambda: import_until_searchable(daemon, source))
        with daemon.connect() as db:
            if (stored := db.stats().turns) != turns:
                raise RuntimeError(f"{stored} of {turns} turns were imported")
        return Imported(daemon, source, turns, seconds)

    @cached_property
    def large(self) -> Imported:
        """A store with all the turns, in conversations of the usual length."""
        return self.import_chats(self.enter_context(Daemon(self.folder())), self.sizes.turns)

    @cached_property
    def long(self) -> Daemon:
        """A store with all the turns in one thread."""
        return self.with_long_thread(self.sizes.turns)

    def with_long_thread(self, turns: int) -> Daemon:
        daemon = self.enter_context(Daemon(self.folder()))
        messages = islice(self.corpus.messages(), turns)
        with daemon.connect() as db:
            thread = db.create(LONG_THREAD)
            while some := list(islice(messages, 1000)):
                thread.append(*some)
        settle(daemon)
        return daemon


def command(daemon: Daemon, *arguments: str | Path) -> list[str]:
    """The `threadd` command as it is installed, aimed at the daemon and in its environment."""
    program = Path(sys.executable).with_name("threadd")
    env = map("=".join, {**daemon.env, "THREADD_ADDR": daemon.address}.items())
    return ["env", *env, str(program), *map(str, arguments)]


def run(command: list[str]) -> None:
    if (ended := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{ended.stderr}")


def import_until_searchable(daemon: Daemon, source: Path) -> None:
    run(command(daemon, "import", source))
    settle(daemon)


def settle(daemon: Daemon) -> None:
    """Wait for the search index to catch up. Any search does that, so this runs one."""
    with daemon.connect(timeout=_PATIENCE_SECONDS) as db:
        db.search("settle", limit=1).all()


@contextmanager
def serving(command: list[str], socket: Path) -> Iterator[None]:
    """Run a server that makes `socket` once it is ready."""
    with subprocess.Popen(command, cwd=socket.parent, stdout=subprocess.DEVNULL) as server:
        try:
            while not socket.exists():
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} ended with the status {server.returncode}")
                time.sleep(0.02)
            yield
        finally:
            server.kill()
