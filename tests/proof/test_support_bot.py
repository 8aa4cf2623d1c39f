"""The bot of docs/guides/support-bot.md, in four processes, of which one is killed."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.clients import program, texts, wait_until

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "support-bot.md"
THREADS = ["ann", "bob", "cai"]
BURSTS, BURST = 3, 4
FRONT_END = f"""
for burst in range({BURSTS}):
    input()
    for number in range(burst * {BURST}, (burst + 1) * {BURST}):
        for user in {THREADS}:
            for delivery in range(2):
                receive(user, user, f"{{sys.argv[1]}}{{number}}", f"{{sys.argv[1]}}{{number}}")
"""
# This worker's model hangs after its first word, so the kill is sure to come in mid-reply.
DOOMED = """
def model(messages):
    yield "Let me"
    print("writing")
    time.sleep(600)
work()
"""


@pytest.mark.slow
def test_every_message_is_answered_once_and_in_order(durable_daemon, monkeypatch):
    monkeypatch.setenv("THREADD_ADDR", durable_daemon.address)
    building = GUIDE.read_text().partition("## Ratings")[0]
    bot = "".join(re.findall(r"^```python\n(.*?)^```$", building, re.DOTALL | re.MULTILINE))
    with ExitStack() as stack, durable_daemon.connect() as db:
        front_ends = [stack.enter_context(program(bot + FRONT_END, name)) for name in "xy"]

        def burst():
            for front_end in front_ends:
                print(file=front_end.stdin, flush=True)

        doomed = stack.enter_context(program(bot + DOOMED))
        burst()
        assert doomed.stdout.readline() == "writing\n"
        workers = [stack.enter_context(program(bot + "work()")) for _ in range(2)]
        burst()
        doomed.kill()
        wait_until(lambda: any(info.turn_count > 2 * BURST for info in db.list()))
        burst()
        assert [front_end.wait(60) for front_end in front_ends] == [0, 0]
        wait_until(lambda: not any(info.waiting or info.unanswered for info in db.list()))
        assert [worker.poll() for worker in workers] == [None, None]

        for id in THREADS:
            turns = db.thread(id).turns().all()
            asked = texts(turn for turn in turns if turn.role == "user")
            replies = "".join(texts(turn for turn in turns if turn.role == "assistant"))
            assert re.findall(r"\[(.*?)\]", replies) == asked
            for name in "xy":
                sent = [f"{name}{number}" for number in range(BURSTS * BURST)]
                assert [text for text in asked if text.startswith(name)] == sent
        assert db.verify() == []
