"""Commands say that a damaged thread was left out, and `rm --force` removes it."""

from functools import partial

import pytest
from support.cli import Cli
from support.clients import thread_of
from support.damage import flipped, spoil

from threadd.daemon.storage import keys


@pytest.mark.slow
def test_no_command_is_silently_incomplete(durable_daemon, tmp_path):
    with durable_daemon.connect() as db:
        thread_of(db, "sound", id="good")
        uid = thread_of(db, "spoilt", id="bad").info().uid
    spoil(durable_daemon, {keys.thread(bytes.fromhex(uid)): partial(flipped, bit=100)})
    threadd = Cli(durable_daemon.home).piped

    listing = threadd("ls")
    assert "sound" in listing.out
    assert "left out (1)" in listing.err
    for format in ("threadd", "openai-chat"):
        file = tmp_path / format
        assert (
            "left out (1)"
            in threadd("export", "--all", "--format", format, "-o", file, status=1).err
        )
        assert "sound" in file.read_text()

    assert "damaged" in threadd("rm", "bad", status=1).err
    threadd("rm", "--force", "bad")
    assert threadd("ls").err == ""
    threadd("verify")
