"""Replaces secrets with Redact's marker in what is being exported. The store is not changed."""

from collections.abc import Callable, Iterable, Iterator

from threadd import v1
from threadd.apps.secrets import scanner, texts
from threadd.apps.secrets.detector import Detector, Secret
from threadd.formats.redaction import Redactor, records
from threadd.formats.redaction.entries import redact, redact_fields, redact_turn


class Masker:
    """A secret that was found once is masked in all that follows, such as the titles of forks."""

    def __init__(self, detector: Detector, on_left: Callable[[v1.Scope, str], None]) -> None:
        """`on_left` is told of each thing that holds a secret, and goes out as it is."""
        self._detector, self._on_left = detector, on_left
        self._redactor = Redactor(())
        self.secrets: set[str] = set()

    def archive(self, entries: Iterable[v1.Entry]) -> Iterator[v1.Entry]:
        for own in scanner.by_owner(entries):
            owner, found = scanner.owner_of(own[0]), list(scanner.in_owner(self._detector, own))
            self._learn(each.secret for each in found)
            # An artifact's id is the hash of its bytes, so an archive cannot change them.
            if any(each.place == scanner.ARTIFACT for each in found):
                self._on_left(owner, "an artifact")
            for entry in own if self.secrets else ():
                self._report(owner, redact(entry, self._redactor))
            yield from own

    def thread(self, thread: v1.Thread, turns: list[v1.Turn]) -> None:
        """Mask in place, before a format escapes or cuts the text."""
        for text in (texts.of_fields(thread), *map(texts.of_turn, turns)):
            self._learn(self._detector.find(text))
        redact_fields(thread, self._redactor)
        for turn in turns:
            self._report(v1.Scope(thread_id=thread.id), redact_turn(turn, self._redactor))

    def data(self, data: bytes) -> bytes:
        """Mask JSON, which stays valid, or text. Other bytes stay as they are."""
        if text := texts.of_file(data):
            self._learn(self._detector.find(text))
            return records.rewrite(data, self._redactor).data
        return data

    def _learn(self, secrets: Iterable[Secret]) -> None:
        if new := {secret.text for secret in secrets} - self.secrets:
            self.secrets |= new
            self._redactor = Redactor(self.secrets)

    def _report(self, owner: v1.Scope, left: list[str]) -> None:
        for what in left:
            self._on_left(owner, what)
