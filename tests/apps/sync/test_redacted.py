"""Sync keeps a redacted text out, however often the tool writes it again."""

import pytest
from support.erased import check_erased, new_secret
from support.following import Session, holds


@pytest.mark.slow
def test_a_session_that_goes_on_quoting_it(own_daemon, cli, db, user):
    secret = new_secret()
    session = Session(user).say(f"It is {secret}")
    cli("sync", "add", user)
    holds(db, session.id, f"It is {secret}")
    db.redact(secret)
    said = ["It is [REDACTED]"]
    for words in ("Use", "Still"):  # The second would otherwise be read as a tail.
        session.say(f"{words} {secret}")
        said.append(f"{words} [REDACTED]")
        holds(db, session.id, *said)
    db.compact()
    check_erased([secret], own_daemon.home)
