"""A thread's fields, from the records of its transcript."""

from dataclasses import dataclass, field

from threadd import v1
from threadd.formats.files import values
from threadd.formats.files.claude_code import lines
from threadd.formats.messages.fields import Json

# These commands steer Claude Code, and say nothing of what a session is about.
_BUILT_IN = {
    *("/add-dir", "/agents", "/clear", "/color", "/compact", "/config", "/context", "/effort"),
    *("/export", "/fast", "/login", "/mcp", "/model", "/permissions", "/plugin", "/rename"),
    *("/resume", "/theme"),
}


@dataclass
class Description:
    session: str = ""
    # The subagent's id. It is empty in a main transcript, and None while still unknown.
    agent: str | None = None
    cwd: str = ""
    model: str = ""
    summary: str = ""
    # The last value of some keys of the records.
    last: dict[str, str] = field(default_factory=dict)
    # A title from the first prompt, if the daemon's would show Claude Code's wrapping. It is None
    # until there is a prompt.
    opening: str | None = None

    def __post_init__(self) -> None:
        self.uuids: set[str] = set()
        self._summaries: list[tuple[str, str]] = []

    def note(self, record: Json, turn: v1.Turn | None = None) -> None:
        """Take note of a record. Pass its `turn` unless it was unreadable or a duplicate."""
        for key in ("gitBranch", "customTitle", "aiTitle"):
            if key in record and (text := values.label(record, key)):
                self.last[key] = text
        self.session = values.label(record, "sessionId") or self.session
        self.cwd = self.cwd or values.label(record, "cwd")
        uuid = values.label(record, "uuid")
        if self.agent is None and uuid:
            is_subagent = record.get("isSidechain") is True
            self.agent = (values.label(record, "agentId") or uuid) if is_subagent else ""
        if "summary" in record and values.kind(record, "type") == "summary":
            self._summaries.append(
                (values.label(record, "leafUuid"), values.label(record, "summary"))
            )
        if turn is None:
            return
        if uuid:
            self.uuids.add(uuid)
        if turn.role == "assistant":
            self.model = turn.model or self.model
        elif self.opening is None and turn.role == "user" and not lines.is_meta(record):
            self.opening = _opening(turn)

    def fields(self, session: str) -> v1.ThreadFields:
        # A file can also hold the summaries of other sessions.
        own = [text for leaf, text in self._summaries if not leaf or leaf in self.uuids]
        self.summary = own[-1] if own else self.summary
        metadata = {
            "parent_thread": session if self.agent else "",
            "git_branch": self.last.get("gitBranch", ""),
        }
        return values.thread_fields(
            title=values.label(self.last, "customTitle", "aiTitle") or self.summary or self.opening,
            summary=self.summary,
            cwd=self.cwd,
            provider="anthropic",
            model=self.model,
            tags=[lines.NAME],
            metadata={key: value for key, value in metadata.items() if value},
        )


def _opening(turn: v1.Turn) -> str | None:
    if not (typed := lines.typed(turn)):
        return None
    texts = [part.text for part in turn.parts if part.text]
    if turn.injected:
        name, _, arguments = typed.partition(" ")
        # A command that becomes a prompt starts with its message, and one that runs locally with
        # its name.
        is_local = texts[0].lstrip().startswith("<command-name>") and not arguments
        if is_local or name in _BUILT_IN:
            return None
    return "" if typed == "\n".join(texts).lstrip() else values.title(typed)
