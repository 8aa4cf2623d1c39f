"""What an import did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class Notice:
    """Something that was not imported as one would expect. Only `skipped` is a failure."""

    kind: Literal["skipped", "unfinished", "empty", "unknown_role", "unread", "misread"]
    file: str
    # 0 stands for the whole file.
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{f': line {self.line}' if self.line else ''}: {self.cause}"


@dataclass
class Report:
    """The counts so far. `tell` is called with each notice as it arises."""

    tell: Callable[[Notice], None]
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    turns_added: int = 0
    skipped: int = 0
    files: int = 0
    # In folders and archives, files that hold no conversations.
    files_ignored: int = 0

    def count(self, outcome: Outcome) -> None:
        setattr(self, outcome, getattr(self, outcome) + 1)

    def notice(self, notice: Notice) -> None:
        self.skipped += notice.kind == "skipped"
        self.tell(notice)

    def skip(self, file: str, line: int, cause: str) -> None:
        self.notice(Notice("skipped", file, line, cause))
