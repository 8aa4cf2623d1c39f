"""Hypothesis's rules: each makes a call on a daemon and on the model, and the two are compared."""

import itertools
import uuid

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.clients import refused, texts, wait_until
from support.model import Draft, Reference, RefusedError, Thread, check_thread, masked
from support.replica import Copy, Replica

import threadd
from threadd import v1
from threadd.formats.redaction import MARKER

# Few of each, so that operations collide.
IDS = st.sampled_from("abcd")
FILES = [b"first file", b"second file"]
WORDS = ["apple", "brick", "cloud"]
# The first is in turns and annotations. The second is in state, and is redacted only everywhere.
SECRET, STATE_SECRET = "hunter2", "swordfish"
KEYS = st.sampled_from(["x", "y", "runner_id", "user:x"])
VALUES = st.sampled_from([None, 1, "long " * 300, f"key {STATE_SECRET}"])
NAMES = ["rating", "note"]
NOTES = [f"pin {SECRET}", 1]
PICK = st.integers(0, 11)
DRAFTS = st.builds(
    Draft,
    st.sampled_from([f"{word} {SECRET}" for word in WORDS[:2]] + WORDS),
    st.sampled_from(["", "", "", "p", "q"]),
    st.dictionaries(KEYS, VALUES, max_size=1),
    st.sampled_from([None] * 6 + FILES),
)
PASTED = Draft(f"{WORDS[0]} {SECRET}", "", {}, None)
SOME_DRAFTS = st.lists(DRAFTS, min_size=1, max_size=3)
# Hypothesis leaves rules out of a run at random, so others append too, and histories stay rich.
THEN = st.lists(DRAFTS, max_size=2)

has_threads = precondition(lambda machine: machine.threads)


class Machine(RuleBasedStateMachine):
    """`after_step` gets the machine before each comparison, and may disturb the daemon."""

    def __init__(self, daemon, after_step, namespace=None):
        super().__init__()
        self.daemon, self.after_step = daemon, after_step
        self.namespace = namespace or uuid.uuid4().hex
        # The reader never writes, so only the daemon can tell it that its cache is stale.
        self.db, self.reader = self.connect(), self.connect()
        self.replica = Replica(self.db)
        self.threads: dict[str, Thread] = {}  # oldest first
        self.shared_state = {}
        self.artifacts = {}

    def connect(self):
        return self.daemon.connect(namespace=self.namespace, timeout=120, retry_for=120)

    def teardown(self):
        self.replica.close()
        self.reader.close()
        self.db.close()

    def pick(self, number):
        id = list(self.threads)[number % len(self.threads)]
        return self.db.thread(id, check=False), self.threads[id]

    def as_sent(self, draft):
        parts = []
        if draft.file:
            id = self.artifacts[draft.file].id if draft.file in self.artifacts else "0" * 32
            parts = [v1.Part(file=v1.Media(artifact_id=id))]
        return threadd.Turn.new(
            role="user", text=draft.text, parts=parts, id=draft.id, state_delta=draft.delta
        )

    @initialize(drafts=st.lists(DRAFTS, min_size=2, max_size=4), waiting=SOME_DRAFTS, back=PICK)
    def begin(self, drafts, waiting, back):
        """Runs are few, so each starts with a shared secret, an annotation and two inboxes."""
        self.create("a", [PASTED, *drafts])
        self.annotate(0, -1, NAMES[0], NOTES[0])
        self.fork(0, "b", back, [], [])
        for which in (0, 1):
            self.enqueue(which, [PASTED._replace(id="r"), Draft(WORDS[1], "s", {}, None)], [])
        self.enqueue(0, waiting, [])

    def go_on(self, id, drafts):
        for draft in drafts:
            self.append(list(self.threads).index(id), [draft], None, False)

    @rule(id=IDS, then=THEN)
    def create(self, id, then):
        assert self.db.create(id, exist_ok=True).created == (id not in self.threads)
        self.threads.setdefault(id, Thread())
        self.go_on(id, then)

    @has_threads
    @rule(which=PICK, drafts=SOME_DRAFTS, keep=st.none() | PICK, rewind=st.booleans())
    def append(self, which, drafts, keep, rewind):
        chat, before = self.pick(which)
        keep = None if keep is None else keep % (len(before.turns) + 1)
        rewind &= keep is not None
        after = before.truncated(len(before.turns) if keep is None else keep, rewind)
        shared = dict(self.shared_state)

        def send():
            return chat.append(*map(self.as_sent, drafts), keep=keep, rewind_state=rewind)

        try:
            after.append(drafts, shared)
        except RefusedError as error:
            with refused(str(error)):
                send()
        else:
            assert send().turn_count == len(after.turns)
            self.threads[chat.id], self.shared_state = after, shared

    @has_threads
    @rule(which=PICK, drafts=SOME_DRAFTS, then=THEN)
    def enqueue(self, which, drafts, then):
        chat, before = self.pick(which)
        after = before.copy()
        try:
            after.enqueue(drafts)
        except RefusedError as error:
            with refused(str(error)):
                chat.enqueue(*map(self.as_sent, drafts))
        else:
            reply = chat.enqueue(*map(self.as_sent, drafts))
            assert reply.inbox_count == len(after.inbox) == len(before.inbox) + reply.added
            self.threads[chat.id] = after
        self.go_on(chat.id, then)

    @has_threads
    @rule(which=PICK, overtaken=st.booleans())
    def accept(self, which, overtaken):
        chat, thread = self.pick(which)
        if overtaken:  # An Append brings the same turns first.
            self.go_on(chat.id, [each.draft for each in thread.inbox if each.draft.id])
            thread = self.threads[chat.id]
        before = len(thread.turns)
        thread.accept(self.shared_state)
        expected = [turn.draft.text for turn in thread.turns[before:]]
        assert texts(chat.accept()) == expected, "DELIVERED"

    @has_threads
    @rule(
        which=PICK,
        at=PICK,
        name=st.sampled_from(NAMES),
        value=st.sampled_from([*NOTES, threadd.UNSET]),
    )
    def annotate(self, which, at, name, value):
        chat, thread = self.pick(which)
        if not thread.turns:
            with refused("OUT_OF_RANGE"):
                chat.annotate(1, name, value)
            return
        seq = len(thread.turns) - at % len(thread.turns)
        chat.annotate(thread.turns[seq - 1].draft.id or seq, name, value)
        thread.annotate(seq, {} if value is threadd.UNSET else {name: value}, [name])

    @has_threads
    @rule(which=PICK)
    def redact_a_thread(self, which):
        chat, asked = self.pick(which)
        rewritten = [each for each in asked.contents() + asked.inbox if each.redact([SECRET])]
        reports = chat.redact(SECRET)
        self.check_reported(reports, rewritten)
        reached = {each.scope.thread_id for each in reports if "annotations" in each.places}
        for id, thread in self.threads.items():
            must = thread is asked or any(each in rewritten for each in thread.contents())
            # Which other relatives it reaches depends on their lineage, so the report decides.
            if must or (id in reached and thread.family is asked.family):
                thread.redact_copies([SECRET])
        self.search(SECRET)

    @rule(dry_run=st.booleans())
    def redact_everywhere(self, dry_run):
        secrets = [SECRET, STATE_SECRET]
        reports = self.db.redact(*secrets, dry_run=dry_run)
        if not dry_run:
            rewritten = []
            for thread in self.threads.values():
                rewritten += [c for c in thread.contents() + thread.inbox if c.redact(secrets)]
                thread.redact_copies(secrets)
            self.shared_state = masked(self.shared_state, secrets)
            self.check_reported(reports, rewritten)
        self.recall(SECRET, None, None)

    @has_threads
    @rule(which=PICK, at=PICK)
    def redact_a_turn(self, which, at):
        chat, thread = self.pick(which)
        # The model does not follow a turn's state and file into their other copies.
        plain = [c for c in thread.contents() if not (c.draft.delta or c.draft.file or c.redacted)]
        if plain:
            content = plain[at % len(plain)]
            content.draft, content.redacted = content.draft._replace(text=MARKER), True
            self.check_reported(chat.redact(turn=thread.contents().index(content) + 1), [content])

    def check_reported(self, reports, rewritten):
        expected = {
            (id, seq)
            for id, thread in self.threads.items()
            for seq, content in enumerate(thread.contents(), 1)
            if content in rewritten
        }
        assert {(each.scope.thread_id, seq) for each in reports for seq in each.seqs} == expected

    @has_threads
    @rule(which=PICK, pop=st.integers(0, 3), rewind=st.booleans(), then=THEN)
    def truncate(self, which, pop, rewind, then):
        chat, thread = self.pick(which)
        keep = max(len(thread.turns) - pop, 0)
        removed = chat.truncate(pop=pop, rewind_state=rewind, return_removed=True).removed
        expected = [(turn.draft.text, turn.annotations) for turn in thread.turns[keep:]]
        assert [(turn.text, turn.annotations) for turn in removed] == expected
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
            thread.assign({key: value}, self.shared_state)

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
        pairs = zip(ones.contents(), others.contents(), strict=False)
        assert one.diff(other).shared == sum(a is b for a, b in pairs)

    def matches(self, word, ids):
        """The id and seq of each turn with the word. A shared turn counts for its oldest holder."""
        places = {}
        for id in ids:
            for seq, content in enumerate(self.threads[id].contents(), 1):
                if word in content.draft.text.split():
                    places.setdefault(content, (id, seq))
        return places

    def annotated(self, name, *value):
        def has(turn):
            return name in turn.annotations and value in [(), (turn.annotations[name],)]

        return [id for id, thread in self.threads.items() if any(map(has, thread.turns))]

    @rule(word=st.sampled_from([*WORDS, SECRET]))
    def search(self, word):
        found = {hit.thread.id for hit in self.db.search(word, role="user")}
        assert found == {id for id, _ in self.matches(word, self.threads).values()}, "FRESH"

    @rule(
        word=st.sampled_from([*WORDS, SECRET]),
        name=st.none() | st.sampled_from(NAMES),
        excluded=st.none() | IDS,
    )
    def recall(self, word, name, excluded):
        places = self.matches(word, self.annotated(name) if name else self.threads)
        for content in self.threads.get(excluded, Thread()).contents():
            places.pop(content, None)
        passages = self.db.recall(
            f"what about {word}?",
            role="user",
            annotated=[name] if name else [],
            exclude_thread_id=excluded or "",
            # So each turn that matches is a passage of its own.
            neighbours=0,
            passages_per_thread=1000,
            limit=1000,
        )
        found = [(each.thread.id, each.seq, texts(each.turns)) for each in passages]
        expected = [(*place, [content.draft.text]) for content, place in places.items()]
        assert sorted(found) == sorted(expected), "FRESH"

    @rule()
    def files_are_reached_through_their_holders_only(self):
        for file, artifact in self.artifacts.items():
            holders = {id for id, thread in self.threads.items() if file in thread.files()}
            for id in self.threads:
                chat = self.db.thread(id, check=False)
                assert fetched(chat, id=artifact.id) == (file if id in holders else None)
            waiting = [c.draft.file for thread in self.threads.values() for c in thread.inbox]
            is_kept = holders or file in waiting
            assert fetched(self.db, short_code=artifact.short_code) == (file if is_kept else None)

    @rule()
    def replay_the_log(self):
        self.replica.check_replay()

    @invariant()
    def all_views_equal_the_model(self):
        self.after_step(self)
        self.check_reads()
        self.check_lists()
        self.check_watcher()

    def check_reads(self):
        with self.connect() as fresh:
            for id, thread in self.threads.items():
                chat = fresh.thread(id, check=False)
                turns = check_thread(chat, thread)
                assert self.reader.thread(id, check=False).turns().all() == turns, "a stale cache"
                assert chat.state.read() == thread.state | self.shared_state

    def check_lists(self):
        def listed(**filters):
            listing = self.db.list(sort="created", ascending=True, **filters)
            infos = listing.all()
            assert not listing.damaged, "an index names a thread that is gone"
            return infos

        def ids(**filters):
            return [info.id for info in listed(**filters)]

        counts = [(id, len(each.turns), len(each.inbox)) for id, each in self.threads.items()]
        assert [(info.id, info.turn_count, info.inbox_count) for info in listed()] == counts
        assert ids(waiting=True) == [id for id, thread in self.threads.items() if thread.inbox]
        for name in NAMES:
            assert ids(annotated=[name]) == self.annotated(name)
        for value in [*NOTES, masked(NOTES[0], [SECRET])]:
            assert ids(annotations={NAMES[0]: value}) == self.annotated(NAMES[0], value)

    def check_watcher(self):
        self.replica.catch_up()
        assert self.replica.threads == {
            id: Copy([(t.draft.text, t.annotations) for t in thread.turns], len(thread.inbox))
            for id, thread in self.threads.items()
        }, "GAPLESS: the watcher's copy differs"

    def check_all_but_the_log(self):
        self.check_reads()
        self.check_lists()
        self.files_are_reached_through_their_holders_only()
        for word, name in itertools.product([*WORDS, SECRET], [None, NAMES[0]]):
            self.recall(word, name, None)

    def watch_anew(self):
        self.replica.close()
        self.replica = Replica(self.db)


def fetched(owner, **which):
    try:
        return owner.get_artifact(**which)
    except threadd.NotFound:
        return None
