"""Holds a test's own daemon still, and looks at it from outside."""

import os
import re
import signal
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families


@contextmanager
def paused(daemon):
    """Within the block the daemon answers nothing, though its sockets take connections."""
    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitpid(daemon.pid, os.WUNTRACED)
    try:
        yield
    finally:
        if daemon.running:
            os.kill(daemon.pid, signal.SIGCONT)


def scrape(daemon):
    """The value of each metric, by its name and labels."""
    [url] = re.findall(r"metrics are at (http://127\.0\.0\.1:\d+/metrics)", daemon.log)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def patched(daemon, directory, source):
    """Have the daemon, which is yet to be started, run this Python first."""
    (site := directory / "site").mkdir()
    (site / "sitecustomize.py").write_text(source)
    daemon.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.getenv("PYTHONPATH")]))
    return daemon
