"""The plain routes, as Chromium uses them from a page of another origin."""

import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from support.network import mint
from support.over_http import ServingHttp

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def daemon(site, tmp_path_factory):
    with ServingHttp("--cors-origin", site, home=tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture
def page(site):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_default_timeout(120_000)
        tab.goto(site)
        yield tab


def test_an_event_source_misses_nothing_over_a_restart(daemon, web, page, namespace):
    page.context.add_cookies(
        [{"name": "threadd_token", "value": mint(daemon, "read"), "url": daemon.url}]
    )
    page.evaluate(
        """url => new Promise((opened, failed) => {
            window.seen = [];
            const watch = new EventSource(url, { withCredentials: true });
            watch.onmessage = ({ data }) =>
                seen.push(JSON.parse(data).appended.turns[0].parts[0].text);
            watch.onopen = opened;
            watch.onerror = failed;
        })""",
        f"{daemon.url}/watch?threadId=trip&namespace={namespace}",
    )

    def say(text):
        with daemon.connect(namespace=namespace) as db:
            db.thread("trip").append({"role": "user", "content": text})

    say("before")
    page.wait_for_function("seen.length == 1")
    place = urlsplit(daemon.url).netloc
    daemon.restart()  # It is now on another port, where the page cannot find it.
    say("meanwhile")
    daemon.flags += ["--http", place]
    daemon.restart()
    say("after")
    page.wait_for_function("seen.includes('after')")
    assert page.evaluate("seen") == ["before", "meanwhile", "after"]


def test_a_page_uploads_an_image_and_shows_it(daemon, web, page, namespace):
    Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "PNG")
    width = page.evaluate(
        """async ([url, token, namespace, bytes]) => {
            const response = await fetch(`${url}/artifacts?scope.threadId=trip`, {
                method: "POST",
                headers: { authorization: `Bearer ${token}`, "threadd-namespace": namespace },
                body: new Blob([new Uint8Array(bytes)], { type: "image/png" }),
            });
            const { artifact } = await response.json();
            const image = new Image();
            const query = new URLSearchParams({ namespace, access_token: token });
            image.src = `${url}/artifacts/${artifact.shortCode}?${query}`;
            await image.decode();
            return image.naturalWidth;
        }""",
        [daemon.url, mint(daemon, "write"), namespace, list(png.getvalue())],
    )
    assert width == 3


def test_a_link_to_stored_html_downloads_it(daemon, web, page, site, namespace):
    path = "/artifacts?scope.threadId=trip&name=a.html"
    web.post(path, content=b"<h1>page</h1>")
    url = f"{daemon.url}{path}&namespace={namespace}&access_token={mint(daemon, 'read')}"
    with page.expect_download() as download:
        page.evaluate("url => { location = url }", url)
    assert download.value.suggested_filename == "a.html"
    assert page.url == f"{site}/"
