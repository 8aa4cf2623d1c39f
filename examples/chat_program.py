"""A chat program that picks up where it left off in this directory, even after a crash.

Run it with `python examples/chat_program.py`, type some lines, end it, and run it again.
"""

import sys

import threadd

with threadd.Manager(app="parrot", autosave=1) as chats:
    chats.continue_last(here=True)
    for turn in chats.get_messages():
        print(f"{turn.role}: {turn.text}")
    for line in sys.stdin:
        chats.add_message({"role": "user", "content": line.strip()})
        reply = chats.add_message({"role": "assistant", "content": line.strip().upper()})
        print(f"{reply.role}: {reply.text}")
