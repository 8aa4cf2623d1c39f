"""A real PostgreSQL server in a temporary directory. It listens only on a socket there."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

_PATIENCE_SECONDS = 60
# PostgreSQL and PgBouncer refuse to run as root.
_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def programs():
    """The directory of the server's programs, or None. Debian keeps them off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda p: int(p.parent.name), default=None)


class Server:
    """Started by a `with` block, which also removes it. With `primary`, it is that one's standby.

    `settings` are PostgreSQL's. The defaults are durable.
    """

    def __init__(self, primary=None, **settings):
        self._primary, self._settings = primary, settings
        self._process = None
        self._names = (f"store{number}" for number in itertools.count())

    def __enter__(self):
        if programs() is None:
            raise FileNotFoundError("PostgreSQL's server is not installed")
        self.directory = directory_for("postgres")
        self.data = self.directory / "data"
        try:
            if self._primary:
                source = f"--dbname={self._primary.url()}"
                self._run("pg_basebackup", source, "--checkpoint=fast", "--write-recovery-conf")
            else:
                self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.directory)

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def url(self, database="postgres", *others):
        """With `others`, it names those servers too."""
        hosts = ",".join(str(server.directory) for server in (self, *others))
        return f"postgresql://postgres@/{database}?host={hosts}&port=5432"

    def fresh_database(self, *others):
        """The URL of a new, empty database."""
        name = next(self._names)
        self.sql(f"create database {name}")
        return self.url(name, *others)

    def sql(self, statement):
        return sql(self.url(), statement)

    def start(self):
        settings = {"listen_addresses": "", "unix_socket_directories": self.directory, "port": 5432}
        flags = [f"--{name}={value}" for name, value in (settings | self._settings).items()]
        with (self.directory / "log").open("ab") as log:
            self._process = self._spawn("postgres", *flags, stdout=log, stderr=log)
        self._wait_for("select true")

    def stop(self):
        """A clean shutdown, which does not wait for clients."""
        self._end(signal.SIGINT)

    def crash(self):
        """No checkpoint and no goodbyes: the next start recovers from the write-ahead log."""
        self._end(signal.SIGQUIT)

    def make_standbys_synchronous(self):
        self.sql("alter system set synchronous_standby_names = '*'")
        self.sql("select pg_reload_conf()")
        self.wait_for_standby()

    def wait_for_standby(self):
        self._wait_for("select count(*) > 0 from pg_stat_replication where sync_state = 'sync'")

    def promote(self):
        self.sql("select pg_promote(wait => false)")
        self._wait_for("select not pg_is_in_recovery()")

    def _wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if self.sql(condition) == [(True,)]:
                    return
            except psycopg.OperationalError:
                pass
            time.sleep(0.02)
        status = self._process.returncode
        raise TimeoutError(f"PostgreSQL did not reach `{condition}` ({status=}):\n{self.log}")

    def _end(self, how):
        if self._process and self._process.poll() is None:
            self._process.send_signal(how)
            self._process.wait(_PATIENCE_SECONDS)

    def _run(self, program, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self._spawn(program, "--no-sync", *arguments, **pipes)
        output = process.communicate()[0].decode(errors="replace")
        if process.returncode:
            raise RuntimeError(f"{program} failed:\n{output}")

    def _spawn(self, program, *arguments, **options):
        command = [programs() / program, "-D", self.data, *arguments]
        return spawn(command, self.directory, **options)


def directory_for(program):
    directory = Path(tempfile.mkdtemp(prefix=f"{program}-"))
    if _USER:
        os.chown(directory, _USER.pw_uid, _USER.pw_gid)
    return directory


def spawn(command, directory, **options):
    if _USER:
        # Popen's own `user` makes it fork, and gRPC's fork handlers may then kill the child.
        become = ["setpriv", f"--reuid={_USER.pw_uid}", f"--regid={_USER.pw_gid}"]
        command = [*become, "--clear-groups", *command]
    return subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL, **options)


def sql(url, statement, *values):
    """The statement's rows, on a connection of its own."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []
