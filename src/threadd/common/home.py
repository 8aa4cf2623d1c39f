"""Where things are in THREADD_HOME, and whether a daemon runs there."""

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import platformdirs

from threadd.common.errors import Unavailable

# The longest unix socket path on macOS. Linux allows 107 bytes.
SOCKET_PATH_BYTES = 103
SOCKET_NAME = "threadd.sock"


@dataclass(frozen=True)
class Home:
    """A daemon's data directory."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).expanduser().absolute())

    @classmethod
    def find(cls) -> "Home":
        """THREADD_HOME, or the platform's data directory."""
        return cls(Path(os.environ.get("THREADD_HOME") or platformdirs.user_data_dir("threadd")))

    @property
    def socket(self) -> Path:
        return self.path / SOCKET_NAME

    @property
    def lock(self) -> Path:
        return self.path / "threadd.lock"

    @property
    def log(self) -> Path:
        return self.path / "threadd.log"

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    def create(self) -> None:
        """Make the directory if need be, and keep other users out of it."""
        try:
            str(self.path).encode()  # LMDB and the search index need a UTF-8 path.
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_mode & 0o077:
                self.path.chmod(0o700)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its path is not UTF-8 text"
            raise Unavailable(
                f"cannot use {self.path} as the data directory: {cause}; "
                "set THREADD_HOME to a directory of your own"
            ) from None

    def address(self) -> str:
        """The socket as a gRPC target, for the daemon and its clients alike."""
        return socket_address(self.socket)

    def claim(self) -> BinaryIO | None:
        """Lock the home until the returned file is closed. None if another daemon holds it."""
        # The directory's lock keeps `running_pid` out. That briefly takes the lock file, which
        # would look like another daemon here, and it could read the pid before it is written.
        with lock_directory(self.path, fcntl.LOCK_EX), ExitStack() as unless_claimed:
            file = unless_claimed.enter_context(self.lock.open("ab", buffering=0))
            if not try_lock(file, fcntl.LOCK_EX):
                return None
            file.truncate(0)
            file.write(b"%d\n" % os.getpid())
            unless_claimed.pop_all()
            return file

    def running_pid(self) -> int | None:
        """The process that has claimed the home, if any has."""
        try:
            with lock_directory(self.path, fcntl.LOCK_SH), self.lock.open("rb") as file:
                return None if try_lock(file, fcntl.LOCK_SH) else int(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def crashed(self) -> bool:
        """Whether the last daemon crashed. A clean shutdown removes the socket."""
        return self.running_pid() is None and self.socket.exists()


def socket_address(socket: Path) -> str:
    """A gRPC target for a unix socket, however long or odd its path."""
    # gRPC splits a target at commas, even escaped ones.
    if len(os.fsencode(socket)) > SOCKET_PATH_BYTES or "," in str(socket.parent):
        socket = _short_link(socket.parent) / socket.name
    return "unix:" + quote(os.fsencode(socket))


@contextmanager
def lock_directory(path: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def try_lock(file: BinaryIO, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _short_link(directory: Path) -> Path:
    # TMPDIR is not used, because it can be as long as the path that needs shortening.
    links = Path(f"/tmp/threadd-{os.getuid()}")
    link = links / hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]
    problem = f"{directory} is too long or odd a path for a socket, and {links}, for links to it,"
    try:
        with suppress(FileExistsError):
            links.mkdir(mode=0o700)
        found = links.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise Unavailable(f"{problem} is not private to you; remove it, or use a shorter path")
        with suppress(FileExistsError):
            link.symlink_to(directory)
    except OSError as error:
        raise Unavailable(f"{problem} cannot be written: {error.strerror}") from None
    return link
