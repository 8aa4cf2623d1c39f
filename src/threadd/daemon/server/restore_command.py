"""Runs `threadd restore`. It claims the home as a daemon would, so that none starts meanwhile."""

import asyncio
import os
from pathlib import Path
from typing import BinaryIO

from threadd import v1
from threadd.common.errors import Error, InvalidInput
from threadd.common.home import Home
from threadd.daemon.admin import restore
from threadd.daemon.server import audit_log, engines, logs
from threadd.daemon.storage.engine import Progress


def run(home: Home, store: str | None, path: Path, progress: Progress) -> v1.BackedUp:
    """The file is read twice, to check it and to restore it. `progress` spans both."""
    if store == engines.MEMORY:
        raise InvalidInput("a store in memory would end with this command; give another --store")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is not a regular file; name a backup")

    async def fill(file: BinaryIO) -> None:
        engine, name = engines.open_engine(home, store)
        try:
            await restore.restore(
                engine, file, path, lambda done, size: progress(size + done, 2 * size)
            )
            engines.remember(home, name)
        finally:
            await engine.close()

    with path.open("rb") as file:
        summary = restore.check(file, path, lambda done, size: progress(done, 2 * size))
        home.create()
        if (claim := home.claim()) is None:
            raise Error(
                f"a daemon is running in {home.path}, and a restore needs an empty store that none"
                " serves; `threadd stop` ends it"
            )
        umask = os.umask(0o077)
        try:
            with claim:
                asyncio.run(fill(file))
                facts = {"via": "command", "uid": os.getuid(), "outcome": "OK"}
                logs.append(
                    home.log, audit_log.line("restore", **facts | audit_log.contents(summary))
                )
        finally:
            os.umask(umask)
    return summary
