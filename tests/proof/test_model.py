"""Generated operations give the same results on a store as on plain lists and dicts."""

import itertools
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.clients import refused, wait_until

import threadd
from threadd import v1

# Few of each, so that operations collide.
IDS = st.sampled_from("abcd")
FILES = [b"first file", b"second file"]
WORDS = ["apple", "brick", "cloud"]
KEYS = st.sampled_from(["x", "y", "runner_id", "user:x"])
VALUES = st.sampled_from([None, 1, "long " * 300])
PICK = st.integers(0, 11)
STEPS_TO_A_COMPACTION = 150


class Draft(NamedTuple):
    text: str
    id: str
    delta: dict
    file: bytes | None


class Turn(NamedTuple):
    draft: Draft
    state_before: dict
    # Tells a turn that is shared from one that is only equal.
    origin: object


class Reference(NamedTuple):
    file: bytes
    at: int


DRAFTS = st.builds(
    Draft,
    st.sampled_from(WORDS),
    st.sampled_from(["", "", "", "p", "q"]),
    st.dictionaries(KEYS, VALUES, max_size=1),
    st.sampled_from([None] * 6 + FILES),
)
# Hypothesis leaves rules out of a run at random, so others append too, and histories stay rich.
THEN = st.lists(DRAFTS, max_size=2)


@dataclass
class Thread:
    turns: list[Turn] = field(default_factory=list)
    state: dict = field(default_factory=dict)
    references: list[Reference] = field(default_factory=list)

    def state_at(self, length):
        return dict(self.turns[length].state_before if length < len(self.turns) else self.state)

    def files(self):
        return {turn.draft.file for turn in self.turns} | {ref.file for ref in self.references}

    def truncated(self, keep, rewind):
        references = [Reference(file, min(at, keep)) for file, at in self.references]
        state = self.state_at(keep) if rewind else dict(self.state)
        return Thread(self.turns[:keep], state, references)

    def forked(self, at, dropped):
        def without(state):
            return {key: value for key, value in state.items() if key not in dropped}

        turns = [turn._replace(state_before=without(turn.state_before)) for turn in self.turns[:at]]
        references = [reference for reference in self.references if reference.at <= at]
        return Thread(turns, without(self.state_at(at)), references)


has_threads = precondition(lambda machine: machine.threads)


class Machine(RuleBasedStateMachine):
    def __init__(self, daemon, steps):
        super().__init__()
        self.db = daemon.connect(namespace=uuid.uuid4().hex)
        self.steps = steps
        self.threads: dict[str, Thread] = {}  # oldest first
        self.shared_state = {}
        self.artifacts = {}

    def teardown(self):
        self.db.close()

    def pick(self, number):
        id = list(self.threads)[number % len(self.threads)]
        return self.db.thread(id, check=False), self.threads[id]

    def assign(self, thread, values):
        for key, value in values.items():
            (self.shared_state if key.startswith("user:") else thread.state)[key] = value

    def as_sent(self, draft):
        parts = []
        if draft.file:
            id = self.artifacts[draft.file].id if draft.file in self.artifacts else "0" * 32
            parts = [v1.Part(file=v1.Media(artifact_id=id))]
        return threadd.Turn.new(
            role="user", text=draft.text, parts=parts, id=draft.id, state_delta=draft.delta
        )

    @initialize(drafts=st.lists(DRAFTS, min_size=2, max_size=4))
    def begin(self, drafts):
        self.create("a", drafts)

    def go_on(self, id, drafts):
        for draft in drafts:
            self.append(list(self.threads).index(id), [draft], None, False)

    @rule(id=IDS, then=THEN)
    def create(self, id, then):
        assert self.db.create(id, exist_ok=True).created == (id not in self.threads)
        self.threads.setdefault(id, Thread())
        self.go_on(id, then)

    @has_threads
    @rule(
        which=PICK,
        drafts=st.lists(DRAFTS, min_size=1, max_size=3),
        keep=st.none() | PICK,
        rewind=st.booleans(),
    )
    def append(self, which, drafts, keep, rewind):
        chat, before = self.pick(which)
        keep = None if keep is None else keep % (len(before.turns) + 1)
        rewind &= keep is not None
        after = before.truncated(len(before.turns) if keep is None else keep, rewind)
        shared_before = dict(self.shared_state)

        def send():
            return chat.append(*map(self.as_sent, drafts), keep=keep, rewind_state=rewind)

        if reason := self.add(after, drafts):
            self.shared_state = shared_before
            with refused(reason):
                send()
        else:
            assert send().turn_count == len(after.turns)
            self.threads[chat.id] = after

    def add(self, thread, drafts):
        """Or else say why not."""
        for draft in drafts:
            earlier = [turn.draft for turn in thread.turns if turn.draft.id == draft.id != ""]
            if earlier == [draft]:
                continue
            if earlier:
                return "TURN_ID_REUSED"
            if draft.file and draft.file not in thread.files():
                return "ARTIFACT_NOT_FOUND"
            thread.turns.append(Turn(draft, dict(thread.state), object()))
            self.assign(thread, draft.delta)

    @has_threads
    @rule(which=PICK, pop=st.integers(0, 3), rewind=st.booleans(), then=THEN)
    def truncate(self, which, pop, rewind, then):
        chat, thread = self.pick(which)
        keep = max(len(thread.turns) - pop, 0)
        removed = chat.truncate(pop=pop, rewind_state=rewind, return_removed=True).removed
        assert [turn.text for turn in removed] == [turn.draft.text for turn in thread.turns[keep:]]
        self.threads[chat.id] = thread.truncated(keep, rewind)
        self.go_on(chat.id, then)

    @has_threads
    @rule(which=PICK, id=IDS, back=PICK, dropped=st.sampled_from([[], ["y"]]), then=THEN)
    def fork(self, which, id, back, dropped, then):
        chat, source = self.pick(which)
        at = len(source.turns) - back % (len(source.turns) + 1)
        if id in self.threads and id != chat.id:
            self.db.thread(id).delete()
            del self.threads[id]
        if id in self.threads:
            with refused("THREAD_EXISTS"):
                chat.fork(at, id=id)
        else:
            chat.fork(at, id=id, drop_keys=dropped)
            self.threads[id] = source.forked(at, {"runner_id", *dropped})
        self.go_on(id, then)

    @has_threads
    @rule(which=PICK, by_expiry=st.booleans())
    def delete(self, which, by_expiry):
        chat, _ = self.pick(which)
        if by_expiry:
            chat.update(ttl=0.001)
            wait_until(lambda: chat.id not in {info.id for info in self.db.list()})
        assert chat.delete() != by_expiry
        del self.threads[chat.id]

    @has_threads
    @rule(which=PICK, key=KEYS, value=VALUES, delete=st.booleans())
    def set_state(self, which, key, value, delete):
        chat, thread = self.pick(which)
        if delete:
            chat.state.delete(key)
            thread.state.pop(key, None)
            self.shared_state.pop(key, None)
        else:
            chat.state[key] = value
            self.assign(thread, {key: value})

    @has_threads
    @rule(which=PICK, file=st.sampled_from(FILES), named=st.booleans())
    def put_or_release(self, which, file, named):
        chat, thread = self.pick(which)
        others = [reference for reference in thread.references if reference.file != file]
        if others == thread.references:
            self.artifacts[file] = chat.put_artifact(file)
            thread.references.append(Reference(file, len(thread.turns)))
            self.go_on(chat.id, [Draft(WORDS[0], "", {}, file)] * named)
        else:
            assert chat.release_artifact(self.artifacts[file].id) == 1
            thread.references = others

    @has_threads
    @rule(left=PICK, right=PICK)
    def diff(self, left, right):
        (one, ones), (other, others) = self.pick(left), self.pick(right)
        pairs = zip(ones.turns, others.turns, strict=False)
        assert one.diff(other).shared == sum(a.origin is b.origin for a, b in pairs)

    @rule(word=st.sampled_from(WORDS))
    def search(self, word):
        oldest_holders = {}
        for id, thread in self.threads.items():
            for turn in thread.turns:
                if turn.draft.text == word:
                    oldest_holders.setdefault(turn.origin, id)
        found = {hit.thread.id for hit in self.db.search(word, role="user")}
        assert found == set(oldest_holders.values()), "FRESH"

    @invariant()
    def compacting_changes_nothing(self):
        # It starts two processes, so it is too dear to be a rule. The steps of all runs count.
        if next(self.steps) % STEPS_TO_A_COMPACTION == 0:
            self.db.compact()
            self.the_store_equals_the_model()
            self.files_are_reached_through_their_holders_only()

    @invariant()
    def the_store_equals_the_model(self):
        listed = self.db.list(sort="created", ascending=True)
        lengths = [(id, len(thread.turns)) for id, thread in self.threads.items()]
        assert [(info.id, info.turn_count) for info in listed] == lengths
        for id, thread in self.threads.items():
            chat = self.db.thread(id, check=False)
            turns = [(turn.seq, turn.text, turn.id, turn.state_delta) for turn in chat.turns()]
            assert turns == [(seq, *turn.draft[:3]) for seq, turn in enumerate(thread.turns, 1)]
            assert chat.state.read() == thread.state | self.shared_state

    @rule()
    def files_are_reached_through_their_holders_only(self):
        for file, artifact in self.artifacts.items():
            holders = {id for id, thread in self.threads.items() if file in thread.files()}
            for id in self.threads:
                chat = self.db.thread(id, check=False)
                assert fetched(chat, id=artifact.id) == (file if id in holders else None)
            assert fetched(self.db, short_code=artifact.short_code) == (file if holders else None)


def fetched(owner, **which):
    try:
        return owner.get_artifact(**which)
    except threadd.NotFound:
        return None


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_store_behaves_as_the_model(daemon_on, store_kind, request):
    soak = request.config.getoption("soak")
    steps = itertools.count(1)
    with daemon_on(store_kind) as daemon, daemon.connect() as db:
        run_state_machine_as_test(
            lambda: Machine(daemon, steps),
            settings=settings(
                max_examples=100 if soak else 15,
                stateful_step_count=40,
                derandomize=not soak,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            ),
        )
        assert list(db.verify()) == []
    assert next(steps) > STEPS_TO_A_COMPACTION
    assert "Traceback" not in daemon.log
