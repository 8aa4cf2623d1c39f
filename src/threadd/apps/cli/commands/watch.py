"""`watch`: changes as they happen, and replies as they are written."""

import sys
from dataclasses import dataclass, field

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext, values, words
from threadd.apps.cli.commands.show import events_option, full_option
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import thread_argument
from threadd.apps.cli.output import Span
from threadd.apps.cli.transcript import Transcript, gist


@click.command()
@thread_argument(required=False)
@click.option("--last", type=values.count, metavar="N", help="First show THREAD's last N turns.")
@click.option("--cursor", metavar="CURSOR", help="First replay what followed this event.")
@full_option
@events_option
@pass_invocation
def watch(
    invocation: Invocation,
    thread: str | None,
    last: int | None,
    cursor: str | None,
    full: bool,
    events: bool,
) -> None:
    """Follow a thread live, or all threads, until Ctrl-C."""
    if last and (thread is None or cursor):
        raise click.UsageError("--last needs a THREAD, and does not go with --cursor")
    db = invocation.db
    follower = Follower(Transcript(full), events)

    def show(event: v1.Event) -> None:
        if invocation.json:
            jsonlines.emit(event)
        elif thread is None:
            _log(event, events)
        else:
            follower.show(event)
        sys.stdout.flush()

    found = None if thread is None else invocation.thread(thread)
    if found and last:
        for page in db.stream(v1.ReadRequest(thread_id=found.id, last=last)):
            cursor = page.cursor
            if page.turns:
                span = v1.Range(first=page.turns[0].seq, last=page.turns[-1].seq)
                appended = v1.Appended(range=span, turns=page.turns)
                show(v1.Event(thread_id=found.id, thread_uid=found.uid, appended=appended))

    changes = (db.thread(found.id, check=False) if found else db).watch(cursor=cursor)
    output.note(Span(f"Watching {found.id if found else 'all threads'}; Ctrl-C stops.", "dim"))
    try:
        for event in changes:
            show(event.proto)
    finally:
        follower.end_line()


@dataclass
class Follower:
    """Shows one thread as a transcript, in which drafts grow in place."""

    transcript: Transcript
    events: bool
    # The text of each draft so far, kept so that the finished turn is not printed a second time.
    _prose: dict[str, list[str]] = field(default_factory=dict)
    # The owner of the unfinished output line: a draft's id, and the delta's kind plus call id.
    _open: tuple[str, str] | None = None

    def show(self, event: v1.Event) -> None:
        match event.WhichOneof("kind"):
            case "draft_grew":
                self._grow(event.draft_grew)
            case "draft_ended" if event.draft_ended.cause == "appended":
                self.end_line()
            case "appended" if not event.appended.removed:
                for turn in event.appended.turns:
                    if self.events or turn.role != "event":
                        self._turn(turn)
            case _:
                self._prose.pop(event.draft_ended.draft_id, None)
                self.end_line()
                output.say(Span(f"· {_described(event)}", "dim"))

    def end_line(self) -> None:
        if self._open:
            output.say()
        self._open = None

    def _turn(self, turn: v1.Turn) -> None:
        self.end_line()
        if turn.role == "assistant":
            prose = "".join(part.text for part in turn.parts)
            if prose and any("".join(drafted) == prose for drafted in self._prose.values()):
                parts = [part for part in turn.parts if not part.HasField("text")]
                del turn.parts[:]
                turn.parts.extend([v1.Part(text="(as drafted above)"), *parts])
            self._prose.clear()
        for line in self.transcript.turn(turn):
            output.say(*line)

    def _grow(self, grew: v1.DraftGrew) -> None:
        shown = (delta for delta in grew.deltas if not delta.HasField("data"))
        for number, delta in enumerate(shown):
            kind, call = delta.WhichOneof("kind") or "", delta.tool_call
            place = (grew.draft_id, kind + call.id)
            if place != self._open:
                same_draft = self._open is not None and self._open[0] == grew.draft_id
                self.end_line()
                if not same_draft:
                    output.say(Span(f"{grew.author or 'assistant'} is writing", "blue"))
                _write({"reasoning": "  ~ ", "tool_call": "  → "}.get(kind, "  "), "dim")
                self._open = place
            if grew.gap and number == 0:
                _write("[…]", "yellow")
            _write(delta.text, "")
            _write(delta.reasoning + (call.name and f"{call.name} ") + call.arguments, "dim")
            self._prose.setdefault(grew.draft_id, []).append(delta.text)


def _write(text: str, style: output.Style) -> None:
    """Append text to the unfinished output line."""
    colour = output.coloured(sys.stdout)
    lines = safetext.block(text).split("\n")
    sys.stdout.write("\n  ".join(output.painted([Span(line, style)], colour) for line in lines))


def _log(event: v1.Event, events: bool) -> None:
    """Print one line for the event, or one for each turn that it appended."""
    changes = [
        f"#{turn.seq} {turn.role}: {gist(turn)}"
        for turn in event.appended.turns
        if events or turn.role != "event"
    ]
    for change in changes if event.appended.turns else [_described(event)]:
        if output.on_terminal():
            name = layout.cut(safetext.inline(event.thread_id), 20)
            line = [
                Span(words.local(event.time, "%H:%M:%S  "), "dim"),
                Span(name + " " * (22 - layout.cells(name)), "yellow"),
                Span(change),
            ]
            output.say(*layout.cut_line(line, layout.width()))
        else:
            layout.table([], [[words.when(event.time), event.thread_id, change]])


def _described(event: v1.Event) -> str:
    match kind := event.WhichOneof("kind"):
        case "updated":
            return f"changed {', '.join(event.updated.fields)}"
        case "appended":
            return f"appended {words.turns(event.appended.range)}, since removed"
        case "truncated":
            return f"removed {words.turns(event.truncated.range)}"
        case "state_changed":
            return f"changed state {', '.join(event.state_changed.keys)}"
        case "lease_changed":
            return f"lease {event.lease_changed.change}: {event.lease_changed.holder}"
        case "enqueued":
            said = "; ".join(map(gist, event.enqueued.turns[:3]))
            return f"enqueued {words.count(event.enqueued.count, 'turn')}{said and ': '}{said}"
        case "annotated":
            return f"annotated turn {event.annotated.seq}: {', '.join(event.annotated.names)}"
        case "redacted" if event.redacted.seqs:
            return f"redacted turn {', '.join(map(str, event.redacted.seqs))}"
        case "forked":
            return f"forked at turn {event.forked.at} as {event.forked.fork_id}"
        case "deleted" if event.deleted.expired:
            return "expired"
        case "draft_ended":
            return f"draft {event.draft_ended.cause}"
        case _:
            return kind or "changed in a way that this version does not know"
