"""The command, who it answers, and what it sends. No browser is needed."""

import io
import json
import re
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import pytest
from PIL import Image
from support.cli import Cli
from support.web import say, viewing

from threadd import Turn, v1
from threadd.apps.web import markup, parts
from threadd.apps.web.app import VIEWS


def test_without_the_extra_it_says_how_to_install_it(daemon, monkeypatch):
    monkeypatch.setitem(sys.modules, "starlette", None)
    assert "pip install '.[web]'" in Cli(daemon.home)("web", status=1).err


def test_a_busy_port_and_a_weak_key_are_refused(daemon, viewer):
    cli = Cli(daemon.home)
    assert f"port {viewer.port}: Address" in cli("web", "--port", viewer.port, status=1).err
    assert "THREADD_WEB_KEY" in cli("web", status=2, env={"THREADD_WEB_KEY": "short"}).err


def test_the_browser_gets_a_link_that_works_once_and_ctrl_c_ends_a_live_page(daemon, db, tmp_path):
    browser, key = tmp_path / "browser", "a-key-of-my-own-choosing"
    browser.write_text('#!/bin/sh\necho "$1"\n')
    browser.chmod(0o700)
    env = {"BROWSER": str(browser), "THREADD_WEB_KEY": key}
    with viewing(daemon, db.namespace, "--open", env=env) as viewer:
        assert viewer.link == f"http://127.0.0.1:{viewer.port}/{key}/"
        opened = viewer.process.stdout.readline().decode().strip()
        ticket = opened[opened.rindex("/") :]
        assert key not in opened
        assert viewer.request(ticket).headers["Location"] == viewer.root
        assert viewer.request(ticket).status == 403

        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(viewer.url("live", id=db.create().id)) as live:
            assert "cursor" in json.loads(live.readline().removeprefix(b"data:"))
            viewer.process.send_signal(signal.SIGINT)
            assert viewer.process.wait() == 130


def test_it_listens_on_one_loopback_address_only(viewer):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", viewer.port))


def test_every_address_needs_the_key(viewer, viewed):
    code = viewed.put_artifact(b"private").short_code
    assert viewer.get(f"a/{code}").data == b"private"
    for path in [*(view.format(code=code) for view in VIEWS), "/static/keys.js"]:
        for start in ("", "/wrong", viewer.root[:-2], viewer.root[:-1] + "x", "/%C3%A9"):
            reply = viewer.request(start + path)
            assert reply.status == 403, start + path
            assert viewer.root not in reply.text + str(reply.headers)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("example.invalid", 403),
        ("localhost.example.invalid", 403),
        ("127.0.0.1:80@example.invalid", 403),
        ("", 403),
    ],
)
def test_the_host_is_checked(viewer, host, status):
    assert viewer.request(viewer.root, Host=host).status == status


def test_it_only_reads_and_pages_are_neither_kept_nor_free_to_load_things(viewer):
    assert {viewer.request(viewer.root, verb).status for verb in ("POST", "PUT", "DELETE")} == {405}
    headers = viewer.get().headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")


@pytest.mark.parametrize(
    ("claimed", "sent", "disposition"),
    [
        ("image/png", "image/png", "inline"),
        ("text/html", "text/plain", "inline"),
        ("image/svg+xml", "text/plain", "inline"),
        ("application/xhtml+xml", "text/plain", "inline"),
        ("application/pdf", "application/octet-stream", "attachment"),
    ],
)
def test_a_file_is_a_picture_plain_text_or_a_download(viewer, viewed, claimed, sent, disposition):
    media = v1.Media(inline=b"<script>1</script>", media_type=claimed, name='å"\r\nX: y')
    thread = viewed.create()
    thread.append(Turn.new(role="user", parts=[v1.Part(file=media)]))
    reply = viewer.get("media", id=thread.id, seq=1)
    assert (reply.data, reply.headers.get_content_type()) == (media.inline, sent)
    name = "filename*=UTF-8''%C3%A5%22%0D%0AX%3A%20y"
    assert reply.headers["Content-Disposition"] == f"{disposition}; {name}"
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_a_short_link_lasts_until_release(viewer, viewed):
    picture = io.BytesIO()
    Image.new("RGB", (3, 2), "teal").save(picture, "PNG")
    thread = viewed.create()
    artifact = thread.put_artifact(picture.getvalue())
    assert f'href="a/{artifact.short_code}"' in viewer.get("thread", id=thread.id).text
    assert viewer.get(f"a/{artifact.short_code}").data == picture.getvalue()
    thread.release_artifact(artifact.id)
    assert viewer.get(f"a/{artifact.short_code}").status == 404


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("thread?id=absent", 404, "absent"),
        ("thread", 400, "lacks id"),
        ("thread?id=known&at=-1", 400, "whole number"),
        ("thread?id=known&at=999999999999999999", 200, "Hello"),
        ("turn?id=known&seq=2", 404, "no turn 2"),
        ("turn?id=known", 404, "no turn 0"),
        ("media?id=known&seq=1", 404, "no such file"),
        ("tree?id=known&skip=500", 200, "no forks"),
        ("?since=soon", 400, "2026-03-01"),
        ("?until=9999-12-31", 400, "2026-03-01"),
        ("?meta=x", 400, "KEY=VALUE"),
        ("?sort=size", 400, "messages"),
        ("?q=%22%FF%00&skip=0123456789", 200, "Nothing matches on this page"),
        ("?q=%22%FF%00&skip=999999999999999999", 200, "Nothing matches"),
        ("?q=skua&skip=2x", 400, "give a whole number"),
        ("usage?measure=x", 400, "output_tokens"),
        ("usage?since=soon", 400, "7d, yesterday"),
        ("usage?since=2020-02-02&until=2020-02-01", 400, "ends before it begins"),
        ("usage?since=0002-01-01&before=9999-12-31", 200, "Usage"),
        ("static/absent.js", 404, "no such page"),
        ("a/b/c", 404, "no such page"),
    ],
)
def test_an_odd_address_gets_a_page_that_explains(viewer, viewed, address, status, cause):
    viewed.thread("known", create=True).append(Turn.new(role="user", text="Hello", id="only"))
    reply = viewer.get(address)
    assert reply.status == status
    assert cause in reply.text
    assert f'href="{"./" if status == 200 else viewer.root}static/base.css"' in reply.text


def test_long_text_is_cut_in_the_conversation_and_whole_on_its_own_page(viewer, viewed):
    thread = say(viewed.create(title="Long"), "Go on", "word " * 300_000 + "finally")
    page = viewer.get("thread", id=thread.id).text
    assert "1,480,007 more characters" in page
    assert len(page) < 50_000
    assert "finally" in viewer.get("turn", id=thread.id, seq=2).text


def test_a_large_family_is_drawn_in_pages_starting_with_the_threads_own(viewer, viewed):
    thread = say(viewed.create("line-0"), "Begin")
    viewed.batch(
        v1.CreateForkRequest(source_id=f"line-{n}", id=f"line-{n + 1}") for n in range(104)
    )
    drawn = [
        viewer.get("tree", id=id).text.count('class="branch ') for id in (thread.id, "line-104")
    ]
    assert drawn == [100, 5]
    assert 'href="tree?id=line-104&amp;skip=0"' in viewer.get("tree", id="line-104").text


@pytest.mark.parametrize(
    "text", ["> " * 50 + "kept", "[1]: https://example.invalid/kept", "<!-- kept -->", "[a](kept)"]
)
def test_markdown_drops_no_text(text):
    assert "kept" in markup.prose(text).striptags()


def test_a_call_is_summed_up_by_its_most_telling_argument():
    def summary(**arguments):
        return parts.summary(parts.arguments(v1.ToolCall(arguments=json.dumps(arguments))))

    assert summary(description="List", command="ls\n/a/b/c/d/e") == "ls /a/b/c/d/e"
    assert summary(content="x", file_path="/home/ann/app/src/main.py") == "…/app/src/main.py"
    assert summary(city="Oslo", days=3) == "Oslo, 3"


def test_the_viewer_names_no_other_site():
    files = [path for path in Path(markup.__file__).parent.glob("*/*") if path.suffix != ".pyc"]
    found = {url for path in files for url in re.findall(r"\w+://[^\"' ]+", path.read_text())}
    assert found == {"http://www.w3.org/2000/svg"}
