"""Changes the rows of a daemon's store behind its back."""

import asyncio

from threadd.common.home import Home
from threadd.daemon.server import engines


def flipped(data, bit):
    """The bytes with one bit changed. A number past the end wraps round."""
    byte, shift = divmod(bit % (8 * len(data)), 8)
    return data[:byte] + bytes([data[byte] ^ 1 << shift]) + data[byte + 1 :]


def in_store(daemon, work):
    """Run `work` in a write transaction on the store of a daemon that is stopped."""

    async def run():
        engine, _ = engines.open_engine(Home(daemon.home), daemon.flags[1])
        try:
            return await engine.write(work)
        finally:
            await engine.close()

    return asyncio.run(run())


def spoil(daemon, changes):
    """Restart the daemon with each key's value changed by its function. None deletes it."""

    def work(txn):
        for key, change in changes.items():
            if (value := change(txn.get(key))) is None:
                txn.delete(key)
            else:
                txn.put(key, value)

    daemon.stop()
    in_store(daemon, work)
    daemon.start()
