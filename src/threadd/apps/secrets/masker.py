"""Replaces secrets with Redact's marker in what is being exported. The store is not changed."""

from collections.abc import Callable, Iterable, Iterator

from threadd import v1
from threadd.apps.secrets import scanner, texts
from threadd.apps.secrets.detector import Detector, Secret
from threadd.formats.redaction import Redactor, records
from threadd.formats.redaction.turns import redact, redact_map


class Masker:
    """A secret that was found once is masked in all that follows, such as the titles of forks."""

    def __init__(self, detector: Detector, on_left: Callable[[v1.Scope, str], None]) -> None:
        """`on_left` is told of each thing that holds a secret, and goes out as it is."""
        self._detector, self._on_left = detector, on_left
        self._redactor = Redactor(())
        self.secrets: set[str] = set()

    def archive(self, entries: Iterable[v1.Entry]) -> Iterator[v1.Entry]:
        for own in scanner.by_owner(entries):
            found = list(scanner.in_owner(self._detector, own))
            self._learn(each.secret for each in found)
            # An artifact's id is the hash of its bytes, so an archive cannot change them.
            if any(each.place == scanner.ARTIFACT for each in found):
                self._on_left(scanner.owner_of(own[0]), "an artifact")
            if self.secrets:
                self._mask_owner(own)
            yield from own

    def thread(self, thread: v1.Thread, turns: list[v1.Turn]) -> None:
        """Mask in place, before a format escapes or cuts the text."""
        for text in (texts.of_fields(thread), *map(texts.of_turn, turns)):
            self._learn(self._detector.find(text))
        self._mask_fields(thread)
        for turn in turns:
            self._mask_turn(v1.Scope(thread_id=thread.id), turn)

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

    def _mask_owner(self, own: list[v1.Entry]) -> None:
        owner, redactor = scanner.owner_of(own[0]), self._redactor
        for entry in own:
            match entry.WhichOneof("kind"):
                case "thread":
                    self._mask_fields(entry.thread.thread)
                case "turn":
                    self._mask_turn(owner, entry.turn.turn)
                case "enqueued":
                    self._mask_turn(owner, entry.enqueued)
                case "state" | "annotations" as kind:
                    redact_map(getattr(entry, kind).values, redactor, are_json=True)
                case "record":
                    record = entry.record.record
                    record.value = records.rewrite(record.value, redactor).data
                    if redactor.is_in(record.key + record.value):
                        self._on_left(owner, "a record")

    def _mask_fields(self, thread: v1.Thread) -> None:
        redactor = self._redactor
        for name in ("title", "summary", "first_message", "cwd"):
            setattr(thread, name, redactor.excerpt(getattr(thread, name)))
        thread.tags[:] = sorted(set(map(redactor.text, thread.tags)))
        redact_map(thread.metadata, redactor, are_json=False)

    def _mask_turn(self, owner: v1.Scope, turn: v1.Turn) -> None:
        if self._redactor.may_be_in(serialized := turn.SerializeToString()):
            for what in redact(turn, self._redactor):
                self._on_left(
                    owner, f"{what}, in " + (f"turn {turn.seq}" if turn.seq else "the inbox")
                )
            if turn != v1.Turn.FromString(serialized):
                turn.redacted = True
