"""The Go client under a rate limit."""

import pytest
from support.languages import refused
from support.network import Listening

pytestmark = pytest.mark.parametrize("driver", ["go"], indirect=True)


@pytest.fixture(scope="module")
def daemon():
    with Listening() as running:
        yield running


def limited(driver, daemon, db, *rate):
    secret = db.mint_token(user="mia", access="write", rate_limit=rate).secret
    env = {"THREADD_ADDR": daemon.tcp, "THREADD_NAMESPACE": db.namespace, "THREADD_TOKEN": secret}
    return driver.connect(env)


def test_a_short_wait_is_waited_for(driver, daemon, db):
    client = limited(driver, daemon, db, 1, 0.2)
    made = {client.create() for _ in range(3)}
    assert len(client.list()) == len(made) == 3


def test_a_draft_holds_its_fragments_back_and_loses_none(driver, daemon, db):
    watch, text = db.create("chat", user="mia").watch(timeout=60), ""
    client = limited(driver, daemon, db, 2, 0.5)
    for digit in "0123456789":
        client.draft("chat", text=digit)
    while len(text) < 10:
        text += "".join(delta.text for delta in next(watch).proto.draft_grew.deltas)
    assert text == "0123456789"


def test_a_long_wait_is_left_to_the_caller(driver, daemon, db):
    client = limited(driver, daemon, db, 1, 3600)
    client.create()
    with refused("RateLimited") as caught:
        client.create()
    assert 3000 < float(caught.value.metadata["retry_after"]) <= 3600
