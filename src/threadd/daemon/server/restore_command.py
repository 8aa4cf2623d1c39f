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
from threadd.daemon.storage import placement
from threadd.daemon.storage.engine import Progress
from threadd.daemon.storage.placement import Placement


def run(
    home: Home,
    store: str | None,
    where: Placement,
    path: Path,
    progress: Progress,
    revoke_tokens: bool,
) -> tuple[v1.BackedUp, list[str]]:
    """Return what the backup held, and the names of its tokens.

    The file is read twice, to check it and to restore it. `progress` spans both.
    """
    if store == engines.MEMORY:
        raise InvalidInput("a store in memory would end with this command; give another --store")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is not a regular file; name a backup")

    async def fill(file: BinaryIO) -> list[str]:
        engine, name = engines.open_engine(home, store)
        try:
            await placement.apply(engine, where)
            tokens = await restore.restore(
                engine,
                file,
                path,
                lambda done, size: progress(size + done, 2 * size),
                revoke_tokens,
            )
            engines.remember(home, name)
            return [token.name for token in tokens]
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
                names = asyncio.run(fill(file))
                facts = {"via": "command", "uid": os.getuid(), "outcome": "OK"}
                if names:
                    facts["revoked" if revoke_tokens else "tokens"] = names
                logs.append(
                    home.log, audit_log.line("restore", **facts | audit_log.contents(summary))
                )
        finally:
            os.umask(umask)
    return summary, names
