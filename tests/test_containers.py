"""As much of the Dockerfile and compose.yaml as can be run without a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
from support.clients import wait_until

ROOT = Path(__file__).parents[1]
DOCKERFILE = re.sub(r"\\\n", "", (ROOT / "Dockerfile").read_text())


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def image_environment(home):
    variables = dict(pair.split("=") for pair in instruction("ENV").split())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | variables | {"PATH": path, "THREADD_HOME": str(home)}


SERVE = json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD"))
HEALTH_CHECK = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])


def test_the_build_is_given_what_it_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = instruction("ARG").removeprefix("EXTRAS=").split(",")
    assert set(extras) <= project["optional-dependencies"].keys()
    assert set(extras) >= {"http", "otel", "postgres", "redis", "s3"}, "what a fleet may need"
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert " ".join(copies).split() == sent
    assert all((ROOT / name).exists() for name in sent)
    assert project["readme"] in sent


@pytest.mark.slow
def test_the_image_refuses_to_serve_without_tls_or_a_proxy(tmp_path):
    ended = subprocess.run(SERVE, env=image_environment(tmp_path), capture_output=True, timeout=60)
    assert b"needs TLS" in ended.stderr
    assert b"THREADD_TLS_SERVER_CERT" in ended.stderr


def test_the_compose_file_makes_a_healthy_daemon_on_postgres(postgres_server, tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    resolved = subprocess.check_output(
        ["docker-compose", "config", "--format", "json"],
        cwd=ROOT,
        env=os.environ | {"POSTGRES_PASSWORD": "secret"},
    )
    service = json.loads(resolved)["services"]["threadd"]
    ports = {(port["host_ip"], str(port["target"])) for port in service["ports"]}
    assert ports == {("127.0.0.1", port) for port in instruction("EXPOSE").split()}

    env = image_environment(tmp_path) | service["environment"]
    for name, value in (
        ("THREADD_STORE", postgres_server.fresh_database()),
        ("THREADD_LISTEN", "127.0.0.1:0"),
        ("THREADD_HTTP", "127.0.0.1:0"),
    ):
        assert name in env
        env[name] = value

    def is_healthy():
        return subprocess.run(HEALTH_CHECK, env=env, capture_output=True).returncode == 0

    assert not is_healthy()
    with subprocess.Popen(SERVE, env=env) as daemon:
        try:
            wait_until(is_healthy)
            status = json.loads(subprocess.check_output(["threadd", "--json", "status"], env=env))
            assert status["store"].startswith("postgresql://")
            assert httpx.get(f"{status['http']}/readyz", trust_env=False).status_code == 200
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
