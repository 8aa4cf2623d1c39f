"""Prints a Slack thread as the Go bridge and the Node bot take turns on it, until it is deleted.

Run it with `python examples/slack_watcher.py 1712345678.000100`.
"""

import sys

import threadd


def show(turn: threadd.Turn) -> None:
    print(turn.seq, turn.author, repr(turn.text), flush=True)


if len(sys.argv) != 2:
    sys.exit("usage: slack_watcher.py THREAD_TS")

with threadd.connect() as db:
    chat = db.get_by("slack.thread_ts", sys.argv[1], create=True)
    history = chat.turns()
    for turn in history:
        show(turn)
    for event in chat.watch(cursor=history.cursor):
        for turn in event.turns:
            show(turn)
