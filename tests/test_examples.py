import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run_example(db, tmp_path):
    env = os.environ | {
        "THREADD_HOME": str(tmp_path),
        "THREADD_ADDR": db.address,
        "THREADD_NAMESPACE": db.namespace,
        "XDG_CACHE_HOME": str(tmp_path),
    }

    def run(name, typed=""):
        command = [sys.executable, EXAMPLES / name]
        return subprocess.check_output(command, input=typed, env=env, text=True).splitlines()

    return run


def test_one_process_streams_while_the_other_watches_and_is_refused(run_example):
    assert run_example("shared_thread.py") == [
        "refused: bot holds the lock",
        "streaming: Your flight now leaves on Friday at nine.",
        "saved: Your flight now leaves on Friday at nine.",
        "history: user, assistant, user",
    ]


def test_the_chat_program_picks_up_where_it_left_off(run_example):
    assert run_example("chat_program.py", "hello\n") == ["assistant: HELLO"]
    assert run_example("chat_program.py") == ["user: hello", "assistant: HELLO"]
