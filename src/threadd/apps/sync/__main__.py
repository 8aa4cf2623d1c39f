"""The daemon's child process. Its argument is the daemon's home."""

import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from threadd.apps.sync import folders, status
from threadd.apps.sync.follower import Follower
from threadd.common.errors import InvalidInput
from threadd.common.home import Home


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The daemon handles Ctrl-C.
    threading.Thread(target=_exit_with_daemon, daemon=True).start()
    os.nice(5)  # The person's own programs get the CPU before a long import does.
    home = Home(Path(sys.argv[1]))
    follower = Follower(home, folders.load(home))
    status.serve(home, follower.report)
    follower.run()


def _exit_with_daemon() -> NoReturn:
    os.read(0, 1)  # The daemon never writes to this pipe, so the read returns when the daemon ends.
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        # This goes to the daemon's log, so a message that might quote a conversation stays out.
        traceback.print_tb(error.__traceback__)
        print(error if isinstance(error, InvalidInput) else type(error).__name__, file=sys.stderr)
        os._exit(1)
