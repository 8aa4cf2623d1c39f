"""A real S3-compatible server, SeaweedFS, on loopback and in a temporary directory.

with s3.Server() as server:
    bucket = server.fresh_bucket()
    Daemon(flags=["--store", url, "--bucket", f"s3://{bucket}"], env=server.env)
"""

import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

_PATIENCE_SECONDS = 120
_PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


def program():
    """SeaweedFS's `weed`, or None. `.ci/run` installs it in the clone."""
    installed = Path(__file__).parents[2] / ".tools" / "seaweedfs" / "bin"
    return shutil.which("weed") or shutil.which("weed", path=installed)


def environment(endpoint, access_key, secret_key):
    """With these variables, boto3 reads no file of the user's, and asks no other host."""
    return {
        "AWS_ACCESS_KEY_ID": access_key,
        "AWS_SECRET_ACCESS_KEY": secret_key,
        "AWS_SESSION_TOKEN": "",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }


class Server:
    """Started by a `with` block, which also removes it."""

    def __init__(self):
        self.access_key, self.secret_key = secrets.token_hex(10), secrets.token_hex(20)
        self._names = (f"bucket{number}" for number in itertools.count())
        self._process = None

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="seaweedfs-"))
        self._ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.client = self._connect()
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)
        for name, port in self._ports.items():  # No flag moves these sockets.
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(True)

    @property
    def env(self):
        """For a daemon."""
        return environment(self.endpoint, self.access_key, self.secret_key)

    def fresh_bucket(self, versioned=False):
        """The name of a new, empty bucket."""
        name = next(self._names)
        self.client.create_bucket(Bucket=name)
        # A bucket's first write makes its volumes, which can outlast the daemon's timeout.
        self.client.put_object(Bucket=name, Key="probe", Body=bytes(4096))
        self.client.delete_object(Bucket=name, Key="probe")
        if versioned:
            enabled = {"Status": "Enabled"}
            self.client.put_bucket_versioning(Bucket=name, VersioningConfiguration=enabled)
        return name

    def contents(self, bucket):
        """The key and the bytes of every version of every object, even of a hidden one."""
        found = []
        for page in self.client.get_paginator("list_object_versions").paginate(Bucket=bucket):
            for version in page.get("Versions", ()):
                at = {"Bucket": bucket, "Key": version["Key"], "VersionId": version["VersionId"]}
                with suppress(self.client.exceptions.ClientError):  # It was erased meanwhile.
                    found.append((version["Key"], self.client.get_object(**at)["Body"].read()))
        return found

    def start(self):
        flags = self._ports | {
            "dir": self.directory,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 1000,
            "volume.minFreeSpace": 0,
            "filer.localSocket": self.directory / "filer.sock",
            "s3": "true",
            "s3.config": self.directory / "s3.json",
            "s3.localSocket": self.directory / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [program(), "server", *(f"-{name}={value}" for name, value in flags.items())]
        env = {"HOME": str(self.directory), "TMPDIR": str(self.directory)}
        with (self.directory / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.directory, env=env, stdout=log, stderr=log
            )
        self._wait_until_it_stores()

    def kill(self):
        """Connections are then refused, until `start`."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self):
        """Within the block the server answers nothing, though it takes connections."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _connect(self):
        core = botocore.session.Session()
        for setting in ("config_file", "credentials_file"):
            core.set_config_variable(setting, os.devnull)
        session = boto3.Session(self.access_key, self.secret_key, botocore_session=core)
        config = Config(proxies={}, retries={"total_max_attempts": 1})
        return session.client("s3", "us-east-1", endpoint_url=self.endpoint, config=config)

    def _wait_until_it_stores(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(BotoCoreError, ClientError):
                self.fresh_bucket()
                return
            time.sleep(0.1)
        log = (self.directory / "log").read_text(errors="replace")
        raise TimeoutError(f"SeaweedFS did not start:\n{log[-4000:]}")


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]
