"""Finds the secrets in the entries of a Dump, and says where each is."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from threadd import v1
from threadd.apps.secrets import texts
from threadd.apps.secrets.detector import Detector, Secret

ARTIFACT = "artifact"
_PLACES = {"thread": "fields", "enqueued": "inbox", "record": "records"}


class Finding(NamedTuple):
    secret: Secret
    owner: v1.Scope
    # `turn`, `fields`, `state`, `inbox`, `annotations`, `records` or `artifact`.
    place: str
    # The seq of the turn, or of the annotated one. Otherwise 0.
    seq: int = 0


def scan(detector: Detector, entries: Iterable[v1.Entry]) -> Iterator[Finding]:
    """A secret that an owner has in a turn is not listed again for its copies, as in the title."""
    for own in by_owner(entries):
        found = list(in_owner(detector, own))
        in_turns = {each.secret.text for each in found if each.place == "turn"}
        listed = set()
        for each in found:
            text, place = each.secret.text, (each.place, each.seq)
            is_copy = each.place not in ("turn", ARTIFACT) and any(text in t for t in in_turns)
            if not is_copy and (text, place) not in listed:
                listed.add((text, place))
                yield each


def by_owner(entries: Iterable[v1.Entry]) -> Iterator[list[v1.Entry]]:
    """Each owner's entries, from its header to its end."""
    own = []
    for entry in entries:
        own.append(entry)
        if entry.HasField("end"):
            yield own
            own = []


def owner_of(header: v1.Entry) -> v1.Scope:
    return header.scope if header.HasField("scope") else v1.Scope(thread_id=header.thread.thread.id)


def in_owner(detector: Detector, own: list[v1.Entry]) -> Iterator[Finding]:
    owner = owner_of(own[0])
    for artifact_id, run in groupby(own, lambda entry: entry.file.artifact.id):
        if artifact_id:
            text = texts.of_file(b"".join(entry.file.data for entry in run))
            yield from (Finding(secret, owner, ARTIFACT) for secret in detector.find(text))
            continue
        for entry in run:
            kind, seq = entry.WhichOneof("kind"), entry.turn.turn.seq or entry.annotations.seq
            for secret in detector.find(texts.of_entry(entry)):
                yield Finding(secret, owner, _PLACES.get(kind, kind), seq)
