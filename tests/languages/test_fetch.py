"""What is particular to the TypeScript client over HTTP, and to its tokens."""

import json
import threading
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.clients import said
from support.languages import WEB_RUNTIMES, Refusal, refused, said_in
from support.network import mint, tcp_address
from support.proxy import Proxy
from support.web_drivers import TOKEN, Serving

from threadd import v1

# `fetch` is Node, when it is given a URL.
by_fetch = pytest.mark.parametrize("driver", ["fetch", *WEB_RUNTIMES], indirect=True)
in_every_runtime = pytest.mark.parametrize(
    "driver", ["typescript", "fetch", *WEB_RUNTIMES], indirect=True
)


class Site(BaseHTTPRequestHandler):
    """Another web server, which answers with the status and text that `respond()` gives."""

    def do_GET(self):
        self.rfile.read(int(self.headers["content-length"] or 0))
        status, text = (200, "") if self.command == "OPTIONS" else self.server.respond()
        self.send_response(status)
        self.send_header("access-control-allow-origin", "*")
        self.send_header("access-control-allow-headers", "*, authorization")
        self.send_header("content-type", "text/html")
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())

    do_OPTIONS = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def listening():
    with Serving(flags=["--listen", "127.0.0.1:0"]) as running:
        yield running


@pytest.fixture
def remote(request, listening, namespace):
    """The variables with which the driver reaches `listening` over the network, with no token."""
    uses_grpc = request.node.callspec.params["driver"] == "typescript"
    address = tcp_address(listening) if uses_grpc else listening.url
    return {"THREADD_ADDR": address, "THREADD_NAMESPACE": namespace, "THREADD_TOKEN": ""}


@pytest.fixture
def back_end(listening, namespace):
    with listening.connect(namespace=namespace) as db:
        db.create("chat", user="mia")
        yield db


@in_every_runtime
def test_json_stringify_takes_every_reply(client, chat):
    client.watch("chat")
    message = {"role": "assistant", "content": "Hi"}
    usage = v1.Turn(role="event", usage=v1.Usage(input_tokens=2**53 + 1))
    chat.append(usage)
    made, appended, read, event, info = json.loads(client.stringify("chat", request=message))
    assert (made["seq"], made["parts"][0]["kind"]) == ("0", {"case": "text", "value": "Hi"})
    assert (appended["seqs"], read["turnCount"], info["turnCount"]) == (["2"], "2", "2")
    assert read["turns"][0]["usage"]["inputTokens"] == str(2**53 + 1)
    data = list(b'{"role":"assistant","content":"Hi"}')
    assert read["turns"][1]["native"]["data"] == {"type": "Buffer", "data": data}
    assert event["kind"]["value"]["turns"] == read["turns"][:1]
    assert chat.state["usage"]["inputTokens"] == 2**53 + 1, "state keeps a message's integers"


@in_every_runtime
@pytest.mark.parametrize(
    "fields",
    [
        {"scope": {"namespace": True}, "name": "a b+c&size=1#/blå%41.txt"},
        {"scope": {"user": {"user": "mia", "app": "true"}}, "media_type": "text/csv"},
        {"scope": {"user": {}}, "name": "page.html", "opaque": True},
    ],
)
def test_a_blob_is_uploaded_with_its_fields(client, db, fields):
    artifact, content = client.put_blob(request=fields, text="blå,1")
    user = fields["scope"].get("user")
    owner = db if user is None else db.user(user.get("user", ""), app=user.get("app", ""))
    settings = {name: value for name, value in fields.items() if name != "scope"}
    same = db.create().put_artifact(content.encode(), **settings)
    assert content == "blå,1"
    assert [(each.id, each.name) for each in owner.artifacts()] == [(same.id, same.name)]
    assert artifact["id"] == same.id


@by_fetch
def test_an_upload_past_the_limit_names_it(driver, tmp_path):
    (tmp_path / "large").write_bytes(bytes(20_000_000))
    with Serving(flags=["--max-artifact-bytes", "1000"]) as strict:
        driver.connect({"THREADD_HOME": strict.home}, retry_ms=2000).create(request={"id": "chat"})
        with refused("InvalidInput", "max_artifact_bytes"):
            driver.put("chat", key="large", path=tmp_path / "large")


@by_fetch
@pytest.mark.parametrize(
    ("status", "complaint"),
    [
        (200, "INTERNAL.*HTTP 200, not a daemon's reply.*`threadd serve --http`"),
        (404, "INTERNAL.*HTTP 404, not a daemon's reply"),
        (307, "INTERNAL.*(HTTP 307|a redirect)"),
        (401, "UNAUTHENTICATED.*HTTP 401"),
        (502, "UNAVAILABLE.*HTTP 502"),
    ],
)
def test_another_server_is_not_taken_for_a_daemon(driver, site, status, complaint):
    asked = []
    site.respond = lambda: asked.append(status) or (status, "<h1>Welcome</h1>")
    with pytest.raises(Refusal, match=complaint):
        driver.connect({"THREADD_ADDR": site.url})
    assert len(asked) == 1


@by_fetch
def test_it_passes_over_a_proxy_whose_daemon_is_down(driver, site, daemon):
    site.respond = lambda: (503, "")
    driver.connect({"THREADD_ADDR": f"{site.url}/threadd, {daemon.url}/"})
    assert driver.call(method="Stats")[0]["pid"] == daemon.pid


@by_fetch
@pytest.mark.parametrize("address", ["http://", "http://me:secret@127.0.0.1:9", "127.0.0.1:x"])
def test_a_malformed_url(driver, address):
    with refused("InvalidInput", "HOST:PORT"):
        driver.connect({"THREADD_ADDR": address})


def test_a_page_is_told_the_flag_that_lets_it_in(drivers):
    page = drivers("chromium")
    with Serving() as closed:
        closed.flags[3] = "https://app.example.com"
        closed.restart()
        with refused("Unavailable", f"--cors-origin {page.origin}`"):
            page.connect({"THREADD_ADDR": closed.url})


@in_every_runtime
def test_a_minted_token_is_as_narrow_as_was_asked_until_it_is_revoked(driver, remote, back_end):
    back_end.create("other", user="mia")
    driver.connect(remote | {"THREADD_TOKEN": TOKEN})
    with refused("InvalidInput", "threadId is empty"):
        driver.mint(request={"user": "mia", "threadId": None})
    writer = driver.mint(request={"user": "mia", "access": "write"})
    reader = driver.mint(request={"threadId": "chat", "ttlMs": 60_000})
    token = v1.Token()
    token.created_at.FromJsonString(reader["token"]["created_at"])
    token.expires_at.FromJsonString(reader["token"]["expires_at"])
    assert token.expires_at - token.created_at == timedelta(minutes=1)

    driver.connect(remote | {"THREADD_TOKEN": writer["secret"]}).say("other", text="Hi")
    assert driver.connect(remote | {"THREADD_TOKEN": reader["secret"]}).texts("chat") == []
    with refused("PermissionDenied"):
        driver.say("chat", text="Hi")
    with pytest.raises(Refusal, match=r"PERMISSION_DENIED|THREAD_NOT_FOUND"):
        driver.texts("other")

    driver.connect(remote | {"THREADD_TOKEN": TOKEN})
    assert [driver.revoke(key="mia") for _ in range(2)] == [True, False]
    with refused("Unauthenticated"):
        driver.connect(remote | {"THREADD_TOKEN": writer["secret"]})


@in_every_runtime
def test_calls_and_watches_outlive_their_tokens(driver, remote, back_end, site):
    minted, renewed = [], threading.Event()

    def respond():
        # Only the first token runs out by itself, or a slow machine might never catch up.
        request = v1.MintTokenRequest(user="mia", ttl={"seconds": 600 if minted else 2})
        minted.append(back_end.call(request))
        if len(minted) > 1:
            renewed.set()
        return 200, minted[-1].secret

    site.respond = respond
    driver.connect(remote, token_url=site.url).watch("chat")
    driver.begin("next")
    assert renewed.wait(60)
    back_end.thread("chat").append(said("after the expiry"))
    assert said_in(driver.finish()) == ["after the expiry"], "GAPLESS"
    assert len(minted) == 2

    back_end.call(v1.RevokeTokenRequest(user="mia"))
    assert driver.texts("chat") == ["after the expiry"]
    assert len(minted) == 3


@in_every_runtime
def test_a_source_of_tokens_that_fails_is_asked_again_by_the_next_call(
    driver, remote, listening, namespace, site
):
    answers = [(200, mint(listening, "read", name=namespace))]
    site.respond = lambda: answers.pop(0)
    driver.connect(remote, token_url=site.url)
    with listening.connect() as db:
        db.call(v1.RevokeTokenRequest(name=namespace))
    answers += [(200, "wrong"), (500, "signed out"), (200, TOKEN)]
    with refused("Unauthenticated"):
        driver.list()
    with pytest.raises(Refusal, match="signed out"):
        driver.list()
    assert (driver.list(), answers) == ([], [])


@in_every_runtime
def test_a_rate_limit_is_waited_for_or_gives_the_time_to_retry(driver, remote, back_end):
    def limited(period_ms):
        request = {"user": "mia", "rateLimit": {"calls": 2, "periodMs": period_ms}}
        secret = driver.connect(remote | {"THREADD_TOKEN": TOKEN}).mint(request=request)["secret"]
        return driver.connect(remote | {"THREADD_TOKEN": secret})

    limited(600)
    assert [driver.info("chat")["id"] for _ in range(4)] == ["chat"] * 4
    limited(3_600_000)
    with refused("RateLimited") as caught:
        for _ in range(3):
            driver.info("chat")
    assert 1_700_000 < caught.value.metadata["retryAfterMs"] <= 1_800_000


def test_a_draft_holds_its_fragments_back_under_a_rate_limit(drivers, daemon, db, chat, tmp_path):
    limit = {"calls": 3, "period": {"seconds": 3600}}
    request = v1.MintTokenRequest(thread_id="chat", access="ACCESS_WRITE", rate_limit=limit)
    env = {"THREADD_NAMESPACE": db.namespace, "THREADD_TOKEN": db.call(request).secret}
    with closing(Proxy(tmp_path / "proxy", daemon)) as proxy:
        client = drivers("fetch").connect(env | {"THREADD_ADDR": proxy.address})
        for letter in "abcdefghij":
            client.draft("chat", text=letter)
        assert 1 < proxy.calls.count("Publish") <= limit["calls"] + 1
        client.close()
