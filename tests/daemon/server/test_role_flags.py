"""The flags for a fleet's search and its bucket, where they cannot work."""

import pytest

import threadd
from threadd.common.endpoint import Endpoint
from threadd.daemon.search import Role
from threadd.daemon.storage.placement import Placement
from threadd.testing import Daemon

HERE, ANYWHERE = Endpoint("127.0.0.1", 7071), Endpoint("0.0.0.0", 7071)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [["--no-index"], ["--search-listen", "127.0.0.1:0"], ["--bucket", "s3://chats"]]
)
def test_they_need_postgresql(flags):
    with pytest.raises(threadd.Error, match=f"{flags[0]}.*--store postgresql"), Daemon(flags=flags):
        pass


@pytest.mark.parametrize(
    ("role", "problem"),
    [
        ((False, HERE), "leave out --no-index"),
        ((True, None, HERE), "needs --search-listen"),
        ((True, ANYWHERE), "give --search-advertise"),
        ((True, HERE, ANYWHERE), "give --search-advertise"),
    ],
)
def test_a_role_that_makes_no_sense(role, problem):
    with pytest.raises(threadd.InvalidInput, match=problem):
        Role(*role)


@pytest.mark.parametrize(
    "url", ["", "chats", "https://s3/chats", "s3://key:hunter2@chats", "s3://chats?key=hunter2"]
)
def test_a_bad_bucket_is_not_quoted(url):
    with pytest.raises(threadd.InvalidInput, match="--bucket takes s3://NAME") as caught:
        Placement.parse(url, None)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["s3://chats", "s3://chats/a/b"])
def test_a_last_slash_names_the_same_bucket(url):
    assert str(Placement.parse(url + "/", None).bucket) == url
