"""What a watcher sees of a streamed reply."""


def first_draft(events):
    """The deltas of the first draft among the events, and why it ended."""
    deltas = []
    for event in events:
        kind = event.proto.WhichOneof("kind")
        if kind == "draft_grew":
            deltas += event.proto.draft_grew.deltas
        elif kind == "draft_ended":
            return deltas, event.proto.draft_ended.cause
    raise AssertionError("the watch ended before the draft")
