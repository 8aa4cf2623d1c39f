"""What the documents that hold a tree of messages have in common."""

from collections.abc import Callable, Mapping

from threadd import v1
from threadd.common.errors import InvalidInput

# Takes a node's key and the turn before it, and returns its turns with their ids.
ReadNode = Callable[[str, v1.Turn | None], list[v1.Turn]]


def paths(parents: Mapping[str, str], current: str, read: ReadNode) -> list[list[v1.Turn]]:
    """All paths from a root. The first leads to the current node, or else to the newest leaf.

    `parents` has each node's parent by key. A node whose parent is not among them is a root.
    """
    children: dict[str | None, list[str]] = {}
    for key, parent in parents.items():
        children.setdefault(parent if parent in parents else None, []).append(key)
    turns: dict[str, list[v1.Turn]] = {}
    unread: list[tuple[str, v1.Turn | None]] = [(key, None) for key in children.get(None, [])]
    while unread:
        key, before = unread.pop()
        own = turns[key] = read(key, before)
        unread += [(child, own[-1] if own else before) for child in children.get(key, [])]
    if len(turns) < len(parents):
        raise InvalidInput("the parents of its messages form a circle")

    def path_to(key: str) -> list[v1.Turn]:
        path: list[v1.Turn] = []
        while key in turns:
            path += turns[key][::-1]
            key = parents[key]
        return path[::-1]

    found = [path_to(key) for key in parents if key not in children and key != current]
    found.sort(key=lambda path: (max((t.created_at.seconds for t in path), default=0), len(path)))
    main = path_to(current) if current in turns or not found else found.pop()
    shown = {turn.id for turn in main}
    return [main, *(path for path in found if path and path[-1].id not in shown)]


def fork_id(thread_id: str, first: v1.Turn) -> str:
    """A branch is named after its first own turn, so the same path always finds the same fork."""
    return f"{thread_id}~{first.id[-10:]}"
