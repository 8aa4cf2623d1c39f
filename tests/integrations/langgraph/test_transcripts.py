"""LangGraph's rules for transcripts, on generated writes beside its InMemorySaver."""

import random
from collections import Counter

from langgraph.checkpoint.base import TranscriptConflictError, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

ROOT = {"configurable": {"thread_id": "chat", "checkpoint_ns": ""}}


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except (ValueError, TranscriptConflictError) as error:
        return type(error)


def generated_write(rng, step, parent):
    """An append, a fork or a new transcript, with one field spoilt in half of them."""
    source = fork_seq = None
    id, base = parent if parent and rng.random() < 0.7 else (f"t{step}", 0)
    if base and rng.random() < 0.3:
        id, source, base = f"t{step}", id, (fork_seq := rng.randint(0, base))
    seqs = range(base + 1, base + 1 + rng.randint(0, 2))
    entries = [_TranscriptEntry(seq, f"m{step}.{seq}", f"text {step}") for seq in seqs]
    write = _TranscriptWrite(id, base, base + len(seqs), entries, source, fork_seq)
    spoilt = [
        {"transcript_id": f"t{rng.randint(0, step)}"},
        {"base": base + 1},
        {"head": write.head + 1},
        {"entries": [entry._replace(message_id=rng.choice(["", "x"])) for entry in entries]},
        {"parent_transcript_id": f"t{rng.randint(0, step)}", "fork_seq": base},
        {"fork_seq": base + 1},
    ]
    return write._replace(**rng.choice(spoilt)) if rng.random() < 0.5 else write


def test_the_same_writes_are_taken_and_refused(saver):
    rng, reference, seen = random.Random(8), InMemorySaver(), Counter()
    saved, puts = [(ROOT, None)], []
    for step in range(150):
        parent, ref = rng.choice(saved[-4:])
        write, id = generated_write(rng, step, ref), f"{step:03}"
        if puts and rng.random() < 0.2:
            parent, id, first = rng.choice(puts)
            renamed = [entry._replace(message_id="other") for entry in first.entries]
            write = rng.choice([first, first._replace(entries=renamed), write])
        versions = {"log": id}
        checkpoint = {"id": id, "channel_values": {"log": write}, "channel_versions": versions}
        arguments = parent, empty_checkpoint() | checkpoint, {}, rng.choice([versions] * 5 + [{}])
        result = outcome(saver.put, *arguments)
        assert result == outcome(reference.put, *arguments), write
        seen[result if isinstance(result, type) else "taken"] += 1
        if isinstance(result, dict) and arguments[-1]:
            saved.append((result, _TranscriptRef(write.transcript_id, write.head)))
            puts.append((parent, id, write))
    for _, ref in saved[1:]:
        for wanted in (ref, ref._replace(head=ref.head + 1)):
            ours = outcome(saver.get_transcript, config=ROOT, ref=wanted)
            assert ours == outcome(reference.get_transcript, config=ROOT, ref=wanted)
    assert min(seen[kind] for kind in ("taken", ValueError, TranscriptConflictError)) > 3
