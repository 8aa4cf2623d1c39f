"""The list of followed folders. It is a file in the home, since its paths are this machine's."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from threadd.common import atomic, sync
from threadd.common.errors import InvalidInput
from threadd.common.home import Home


@dataclass(frozen=True)
class Folder:
    """A folder, or a single file such as a database, and the namespace that its threads go to."""

    path: str
    namespace: str
    # The tool whose usual place it is, if any.
    program: str = ""
    # See `Location.within`.
    within: tuple[str, ...] = ()


def load(home: Home) -> list[Folder]:
    file = home.path / sync.FOLDERS_FILE
    try:
        listed = json.loads(file.read_bytes())
        folders = [Folder(**each | {"within": tuple(each.get("within", ()))}) for each in listed]
        if all(isinstance(text, str) for f in folders for text in (f.path, f.namespace, *f.within)):
            return folders
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (AttributeError, TypeError, ValueError):
        pass
    raise InvalidInput(f"{file} is damaged; remove it, and run `threadd sync add` again")


@contextmanager
def editing(home: Home) -> Iterator[list[Folder]]:
    """The list, which is saved if the block changes it. The daemon notices within a second."""
    home.create()
    file = home.path / sync.FOLDERS_FILE
    with file.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = load(home)
        yield (after := before.copy())
        if not after:
            file.unlink(missing_ok=True)
        elif after != before:
            text = json.dumps([asdict(folder) for folder in after], indent=2) + "\n"
            atomic.write(file, text.encode(), file.with_suffix(".draft"))
