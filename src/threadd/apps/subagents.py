"""Finds the thread that a subagent works for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from threadd import v1

PARENT_KEY = "parent_thread"


class Parents:
    """Which of some threads are subagents of which. A parent that is not among them is ignored."""

    def __init__(self, threads: Iterable[v1.Thread] = ()) -> None:
        self._parents: dict[str, str | None] = {}
        self.add(threads)

    def add(self, threads: Iterable[v1.Thread]) -> None:
        self._parents.update((thread.id, thread.metadata.get(PARENT_KEY)) for thread in threads)

    def top(self, thread_id: str) -> str:
        """The thread's parent, or that one's parent, and so on. Without one, the thread itself."""
        seen, current = {thread_id}, thread_id
        while (parent := self._parents.get(current)) is not None and parent in self._parents:
            if parent in seen:  # Anyone can set metadata, so parents may form a ring.
                return thread_id
            seen.add(current := parent)
        return current


def folded(threads: Sequence[v1.Thread]) -> tuple[list[v1.Thread], Mapping[str, list[v1.Thread]]]:
    """The threads whose parent is not among them, and each one's subagents by its id."""
    top = Parents(threads).top
    parents, subagents = [], defaultdict(list)
    for thread in threads:
        if (parent := top(thread.id)) == thread.id:
            parents.append(thread)
        else:
            subagents[parent].append(thread)
    return parents, subagents
