"""Small transactions, for tests of an engine without a daemon."""

from contextlib import asynccontextmanager

A, B = b"a" * 16, b"b" * 16


@asynccontextmanager
async def closing(engine):
    try:
        yield engine
    finally:
        await engine.close()


def put(txn, pairs):
    for key, value in pairs.items():
        txn.put(key, value)


def log(txn, *payloads, topic=A):
    for payload in payloads:
        txn.log(topic, payload)


def stored(txn):
    return dict(txn.scan(b"k"))


def payloads(entries):
    return [entry.payload for entry in entries]


async def logged(engine, after=0, limit=100, topic=None):
    """It asks for the log's end first, since an engine may choose positions after the commit."""
    await engine.read(lambda txn: txn.log_end())
    return await engine.read(lambda txn: txn.read_log(after, limit, topic))
