import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright
from support.importing import run_import
from support.web import viewing

PATIENCE_MS = 30_000
QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking")


@pytest.fixture(scope="module")
def viewed(daemon):
    """A client of the namespace that `viewer` shows. A module's tests share it."""
    with daemon.connect(namespace=uuid.uuid4().hex) as client:
        yield client


@pytest.fixture(scope="module")
def viewer(daemon, viewed):
    with viewing(daemon, viewed.namespace) as running:
        yield running


@pytest.fixture(scope="module")
def real_files(viewed, shared_data):
    names = (
        "claude-code/258c7280-ae70-4798-800f-63464d01a85d.jsonl",
        "chatgpt/branches.json",
        "sharegpt",
        "codex",
    )
    assert run_import(viewed, *(shared_data / name for name in names)).skipped == 0


# Not for the session: Playwright occupies this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_context()


@pytest.fixture
def page(browser):
    """A tab, with the `requests` that it made. A script's error or a policy's refusal fails."""
    tab, faults = browser.new_page(), []
    tab.set_default_timeout(PATIENCE_MS)
    tab.requests = []
    tab.on("request", lambda request: tab.requests.append(request.url))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield tab
    tab.close()
    assert faults == []
    assert [url for url in tab.requests if not url.startswith("http://127.0.0.1:")] == []
