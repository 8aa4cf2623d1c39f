"""ERASED, for the replies that are kept for retries."""

import pytest
from support.damage import in_store
from support.erased import check_erased, new_secret

from threadd import v1
from threadd.daemon.storage import keys
from threadd.daemon.storage.rows_pb2 import ReplyRow


@pytest.mark.slow
def test_a_reply_from_before_the_clock_was_set_back_is_blanked(own_daemon):
    def postdate(txn):
        for rest, value in list(txn.scan(keys.REPLY)):
            row = ReplyRow.FromString(value)
            row.time += 3600 * 10**9
            txn.put(keys.REPLY + rest, row.SerializeToString())

    secret = new_secret()
    own_daemon.flags = ["--store", "lmdb"]
    with own_daemon.connect() as db:
        db.create(title=secret).delete()
        own_daemon.stop()
        in_store(own_daemon, postdate)
        own_daemon.start()
        db.compact()
    check_erased([secret], own_daemon.home)


def test_a_request_id_is_stored_nowhere_and_still_answers_a_retry(durable_daemon):
    secret = new_secret()
    request = v1.CreateRequest(request_id=f"{secret}@example.com:msg-1", fields={"user": "mia"})
    with durable_daemon.connect() as db:
        assert db.call(request) == db.call(request), "ONCE"
    durable_daemon.stop()
    rows, log = in_store(durable_daemon, lambda txn: (list(txn.scan(b"")), txn.read_log(0, 100)))
    assert any(key.startswith(keys.REPLY) for key, _ in rows)
    assert secret not in repr((rows, log)), "ERASED"
    check_erased([secret], durable_daemon.home)
