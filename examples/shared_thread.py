"""Two processes share a thread: a bot streams a reply, and a terminal watches it arrive.

The terminal also asks for the lock, and is refused until the bot has finished.
Run it with `python examples/shared_thread.py`.
"""

import subprocess
import sys
import time

import threadd

REPLY = "Your flight now leaves on Friday at nine."


def bot(thread_id: str) -> None:
    with threadd.connect() as db:
        chat = db.thread(thread_id)
        with chat.lock(holder="bot"), chat.draft(author="bot") as reply:
            first, *rest = REPLY.split()
            reply.text(first)
            sys.stdin.read()  # for the demo: wait until the terminal has tried the lock
            for word in rest:  # a real bot would pass chat.context(...) to a model
                time.sleep(0.05)
                reply.text(f" {word}")
            chat.append({"role": "assistant", "content": REPLY})


def terminal() -> None:
    with threadd.connect() as db:
        chat = db.create()
        chat.append({"role": "user", "content": "Move my flight to Friday"})
        command = [sys.executable, __file__, chat.id]
        with (
            chat.watch(timeout=60) as events,
            subprocess.Popen(command, stdin=subprocess.PIPE) as other,
        ):
            assert other.stdin
            for event in events:
                if event.draft_grew and event.draft_grew.offset == 0:
                    try:
                        chat.lock(holder="terminal")
                    except threadd.Locked as refusal:
                        print(f"refused: {refusal.metadata['holder']} holds the lock")
                    other.stdin.close()
                    print("streaming: ", end="")
                print(event.text, end="", flush=True)
                if event.appended:
                    print(f"\nsaved: {event.turns[0].text}")
                    break
        with chat.lock(holder="terminal", wait=True):
            chat.append({"role": "user", "content": "Thank you"})
        print("history:", ", ".join(turn.role for turn in chat.turns()))
        chat.delete()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        bot(sys.argv[1])
    else:
        terminal()
