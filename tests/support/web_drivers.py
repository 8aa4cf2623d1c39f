"""Runs the TypeScript client's driver in Chromium and in workerd, where it has only fetch."""

import os
import queue
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from support.languages import Driver, need, run

from threadd import v1
from threadd.common.home import Home
from threadd.testing import Daemon

# The URL for each address that a test may give to a driver.
URLS = {}
TOKEN = "the-token-of-every-daemon-that-drivers-reach-by-http"
# What each runtime's usual bundler asks of a package.
CONDITIONS = {"chromium": "browser", "workerd": "workerd,worker,browser"}

_WORKERD = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [
  (name = "main", worker = (
    modules = [(name = "main", esModule = embed "bundle.js")],
    compatibilityDate = "2025-01-01",
    bindings = [%s])),
  (name = "internet", network = (allow = ["local"])),
]);
"""
_PAGE = b'<script type="module">(await import("/bundle.js")).serve(location.origin)</script>'
_QUIET = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


class Serving(Daemon):
    """A daemon that every driver can reach by its address, also after a restart."""

    def __init__(self, home=None, flags=(), env=None):
        super().__init__(home, ["--http", "127.0.0.1:0", "--cors-origin", "*", *flags], env)

    def start(self):
        super().start()
        self.url = URLS[self.address] = self.http_url
        self.flags[1] = urlsplit(self.url).netloc
        with self.connect() as db:
            if not any(page.tokens for page in db.stream(v1.ListTokensRequest())):
                token = v1.Token(name="drivers", access="ACCESS_ADMIN", all_namespaces=True)
                db.call(v1.CreateTokenRequest(token=token, secret=TOKEN))
        return self


def by_http(env):
    """The same variables, with a URL in the place of each local address, and a token."""
    addresses = env.get("THREADD_ADDR") or Home(Path(env["THREADD_HOME"])).address()
    urls = ",".join(URLS.get(address, address) for address in addresses.split(","))
    return {"THREADD_TOKEN": TOKEN, **env, "THREADD_ADDR": urls}


def bundle(packed, entry, runtime, directory):
    """Fails if anything that the entry imports needs Node."""
    flags = ["--bundle", "--format=esm", f"--conditions={CONDITIONS[runtime]}"]
    run(packed / "node_modules/.bin/esbuild", entry, *flags, f"--outfile={directory}/bundle.js")


def workerd(packed, directory, **bindings):
    """The command that runs the bundle's `test`, without Node's APIs, and only on loopback."""
    pairs = ", ".join(f'(name = "{name}", text = "{text}")' for name, text in bindings.items())
    (directory / "config.capnp").write_text(_WORKERD % pairs)
    return [packed / "node_modules/.bin/workerd", "test", directory / "config.capnp"]


class FetchDriver(Driver):
    """Node's driver, when it is given URLs."""

    def connect(self, env, **options):
        return super().connect(by_http(env), **options)


class WebDriver(FetchDriver):
    """The runtime fetches each order from a server here, and posts its outcome."""

    def __init__(self, runtime, packed, directory):
        self.owed = 0
        if runtime == "chromium":
            need("chromium")
        bundle(packed, packed / "dist/test/web-driver.js", runtime, directory)
        self._server = _Server(directory / "bundle.js")
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        if runtime == "workerd":
            command = workerd(packed, directory, SERVER=self.origin)
        else:
            command = [shutil.which("chromium"), *_QUIET, f"--user-data-dir={directory}/profile"]
            command += ["--no-sandbox"] * (os.geteuid() == 0) + [self.origin]
        self._log = directory / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, process_group=0)

    def _send(self, line):
        self._server.orders.put(line)

    def _receive(self):
        while self.process.poll() is None:
            try:
                return self._server.outcomes.get(timeout=1)
            except queue.Empty:
                continue
        raise AssertionError(f"the driver died: {self._log.read_text()}")

    def end(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.orders, self.outcomes = script, queue.SimpleQueue(), queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/bundle.js":
            self._answer(self.server.script.read_bytes(), "text/javascript")
        elif self.path.startswith("/file"):
            try:
                self._answer(self._file().read_bytes())
            except OSError as error:
                self._answer(str(error).encode(), status=404)
        else:
            self._answer(_PAGE, "text/html")

    def do_PUT(self):
        self._file().write_bytes(self._body())
        self._answer(b"")

    def do_POST(self):
        if outcome := self._body():
            self.server.outcomes.put(outcome)
        self._answer(self.server.orders.get().encode())

    def _file(self):
        return Path(parse_qs(urlsplit(self.path).query)["path"][0])

    def _body(self):
        return self.rfile.read(int(self.headers["content-length"] or 0))

    def _answer(self, body, media_type="application/octet-stream", status=200):
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
