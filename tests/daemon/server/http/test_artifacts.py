import io
import random

import pytest
from PIL import Image
from support.network import mint
from support.over_http import reason_of

PAGE = b"<svg xmlns='http://www.w3.org/2000/svg'><script>document.title = 'ran'</script></svg>"


def put(web, content, media_type=None, **query):
    headers = {"content-type": media_type} if media_type else {}
    query = {"scope.threadId": "trip", **query}
    response = web.post("/artifacts", params=query, content=content, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()["artifact"]


@pytest.mark.parametrize("size", [0, 5, 2_500_000])
def test_bytes_come_back(web, size):
    content = random.randbytes(size)
    artifact = put(web, iter([content[:3], content[3:]]), name="a b/é\r\n.bin")
    assert artifact.get("size", 0) == size
    assert web.get(f"/artifacts/{artifact['shortCode']}").content == content
    by_name = web.get("/artifacts", params={"scope.thread_id": "trip", "name": artifact["name"]})
    assert by_name.content == content
    assert by_name.headers["content-disposition"].endswith("''a%20b%2F%C3%A9%0D%0A.bin")


@pytest.mark.slow
def test_an_image_is_served_inline(web):
    Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "PNG")
    artifact = put(web, png.getvalue(), "application/x-www-form-urlencoded")
    headers = web.get(f"/artifacts/{artifact['shortCode']}").headers
    assert (artifact["width"], headers["content-type"]) == (3, "image/png")
    assert headers["content-disposition"] == "inline"


@pytest.mark.parametrize(
    "media_type",
    ["text/html", "image/svg+xml", "text/xml", "text/javascript", "text/plain; a=b, text/html"],
)
def test_nothing_is_served_as_a_page(web, media_type):
    headers = web.get(f"/artifacts/{put(web, PAGE, media_type)['shortCode']}").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"] == "attachment"
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["content-security-policy"] == "sandbox"


@pytest.mark.parametrize(
    ("stored", "charset"), [(None, "utf-8"), ("text/plain; charset=latin-1", "latin-1")]
)
def test_text_is_served_with_its_charset(web, stored, charset):
    response = web.get(f"/artifacts/{put(web, 'blåbær'.encode(charset), stored)['shortCode']}")
    assert response.headers["content-type"] == f"text/plain; charset={charset}"


def test_a_cached_file_is_not_sent_again(web, stranger):
    path = f"/artifacts/{put(web, b'notes')['shortCode']}"
    head = web.head(path).headers
    assert head["content-length"] == "5"
    assert web.get(path, headers={"if-none-match": head["etag"]}).status_code == 304
    assert stranger.get(path, headers={"if-none-match": head["etag"]}).status_code == 401


def test_the_query_or_a_cookie_gives_a_token_only_for_reading(daemon, web, stranger, namespace):
    path, token = f"/artifacts/{put(web, b'notes')['shortCode']}", mint(daemon, "write", namespace)
    query, cookie = {"namespace": namespace}, {"cookie": f"threadd_token={token}"}
    assert stranger.get(path, params=query | {"access_token": token}).content == b"notes"
    assert stranger.get(path, params=query, headers=cookie).content == b"notes"
    assert stranger.get(path, params=query, headers=cookie, auth=("a", "b")).content == b"notes"
    query |= {"scope.threadId": "trip", "access_token": token}
    assert stranger.post("/artifacts", params=query, headers=cookie).status_code == 401
    assert stranger.get(path, params={"access_token": token}).status_code == 403
    assert token not in daemon.log


def test_the_query_sets_any_field(web):
    assert put(web, b"notes", opaque="true")["mediaType"] == "application/octet-stream"
    query = {"scope.user.app": "shop", "scope.user.user": "ann", "name": "n"}
    web.put("/artifacts", params=query, content=b"hers")
    assert web.get("/artifacts", params=query).content == b"hers"


@pytest.mark.parametrize(
    ("query", "options", "reason", "complaint"),
    [
        ("nmae=x", {}, "INVALID_INPUT", "nmae"),
        ("name.x=y", {}, "INVALID_INPUT", "name"),
        ("opaque=yes", {}, "INVALID_INPUT", "opaque"),
        ("name=%FF", {}, "INVALID_INPUT", "UTF-8"),
        ("", {"files": {"file": b"x"}}, "INVALID_INPUT", "no form"),
        ("", {"content": bytes(3_000_001)}, "LIMIT_EXCEEDED", "max_artifact_bytes"),
    ],
)
def test_a_bad_upload_stores_nothing(web, query, options, reason, complaint):
    response = web.post(f"/artifacts?scope.threadId=trip&{query}", **options)
    assert (reason_of(response), response.status_code) == (reason, 400)
    assert complaint in response.json()["message"]
    assert web.call("ListArtifacts", scope={"threadId": "trip"}) == [{}]
