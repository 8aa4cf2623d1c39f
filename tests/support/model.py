"""What a thread should hold, as plain lists and dicts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from threadd.formats.redaction import MARKER


class Draft(NamedTuple):
    text: str
    id: str
    delta: dict
    file: bytes | None


@dataclass(eq=False)
class Content:
    """Forks share this object, as they share a stored turn, so a redaction reaches them all."""

    draft: Draft
    redacted: bool = False

    def stands_for(self, draft):
        return self.redacted or self.draft == draft

    def redact(self, secrets):
        """Return whether it held one of them."""
        old = self.draft
        self.draft = old._replace(text=masked(old.text, secrets), delta=masked(old.delta, secrets))
        self.redacted |= self.draft != old
        return self.draft != old


class Turn(NamedTuple):
    content: Content
    state_before: dict
    annotations: dict

    @property
    def draft(self):
        return self.content.draft


class Reference(NamedTuple):
    file: bytes
    at: int


class RefusedError(Exception):
    """Carries the reason for which the daemon must refuse the same call."""


@dataclass
class Thread:
    """Where a method takes `shared`, that is the state of the thread's user."""

    turns: list[Turn] = field(default_factory=list)
    state: dict = field(default_factory=dict)
    references: list[Reference] = field(default_factory=list)
    inbox: list[Content] = field(default_factory=list)
    # A thread and all its forks have the same one.
    family: object = field(default_factory=object)

    def state_at(self, length):
        return dict(self.turns[length].state_before if length < len(self.turns) else self.state)

    def contents(self):
        return [turn.content for turn in self.turns]

    def files(self):
        named = {content.draft.file for content in self.contents()}
        return named | {reference.file for reference in self.references}

    def copy(self):
        return self.truncated(len(self.turns), rewind=False)

    def truncated(self, keep, rewind):
        references = [Reference(file, min(at, keep)) for file, at in self.references]
        state = self.state_at(keep) if rewind else dict(self.state)
        return Thread(self.turns[:keep], state, references, list(self.inbox), self.family)

    def forked(self, at, dropped):
        def without(state):
            return {key: value for key, value in state.items() if key not in dropped}

        turns = [turn._replace(state_before=without(turn.state_before)) for turn in self.turns[:at]]
        references = [reference for reference in self.references if reference.at <= at]
        return Thread(turns, without(self.state_at(at)), references, [], self.family)

    def assign(self, values, shared):
        for key, value in values.items():
            (shared if key.startswith("user:") else self.state)[key] = value

    def append(self, drafts, shared):
        for draft in drafts:
            if self._is_new(draft, self.contents()):
                self._add(Content(draft), shared)

    def enqueue(self, drafts):
        for draft in drafts:
            if self._is_new(draft, self.inbox + self.contents()):
                self.inbox.append(Content(draft))

    def accept(self, shared):
        for content in self.inbox:
            if earlier := _with_id(content.draft.id, self.contents()):
                if content.redacted or earlier.stands_for(content.draft):
                    continue
                content.draft = content.draft._replace(id="")
            self._add(content, shared)
        self.inbox = []

    def annotate(self, seq, values, deleted=()):
        turn = self.turns[seq - 1]
        kept = {name: value for name, value in turn.annotations.items() if name not in deleted}
        self.turns[seq - 1] = turn._replace(annotations=kept | values)

    def redact_copies(self, secrets):
        """Redact what the thread does not share with its forks, other than its inbox."""
        self.state = masked(self.state, secrets)
        self.turns = [
            Turn(content, masked(state, secrets), masked(annotations, secrets))
            for content, state, annotations in self.turns
        ]

    def _is_new(self, draft, others):
        if earlier := _with_id(draft.id, others):
            if not earlier.stands_for(draft):
                raise RefusedError("TURN_ID_REUSED")
            return False
        if draft.file and draft.file not in self.files():
            raise RefusedError("ARTIFACT_NOT_FOUND")
        return True

    def _add(self, content, shared):
        self.turns.append(Turn(content, dict(self.state), {}))
        self.assign(content.draft.delta, shared)


def masked(value, secrets):
    if isinstance(value, dict):
        return {key: masked(item, secrets) for key, item in value.items()}
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, MARKER)
    return value


def check_thread(chat, thread):
    """The history and the inbox are the model's. Return the turns that were read."""

    def stored(turn):
        return turn.text, turn.id, turn.state_delta, turn.redacted

    def modelled(content):
        return *content.draft[:3], content.redacted

    turns = chat.turns().all()
    assert [turn.seq for turn in turns] == list(range(1, len(turns) + 1)), "ORDERED"
    found = [(*stored(turn), turn.annotations) for turn in turns]
    expected = [(*modelled(turn.content), turn.annotations) for turn in thread.turns]
    assert found == expected, f"the history of {chat.id} is {found}, not {expected}"
    found, expected = list(map(stored, chat.inbox())), list(map(modelled, thread.inbox))
    assert found == expected, f"DELIVERED: the inbox of {chat.id} is {found}, not {expected}"
    return turns


def _with_id(id, contents):
    return next((content for content in contents if content.draft.id == id != ""), None)
