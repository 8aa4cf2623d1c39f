"""Makes docs/images/web.png: the viewer, showing a made-up conversation in a throwaway daemon.

Needs the `dev` extra and `chromium` on PATH. The picture was taken with the fonts Inter and
JetBrains Mono installed.
"""

import io
import json
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import Image
from playwright.sync_api import sync_playwright

import threadd
from threadd import v1
from threadd.testing import Daemon

TARGET = Path(__file__).parents[1] / "docs" / "images" / "web.png"
MODEL = "example-large"
QUESTION = "The tide table for Bergen is an hour off since Sunday. Can you find out why?"
THOUGHT = "Summer time began on Sunday, so a fixed offset is the likely cause."
ANSWER = """\
Summer time began on Sunday, and `local_time` adds a **fixed** hour to UTC. It now asks the \
harbour's time zone:

```python
def local_time(moment: datetime, harbour: Harbour) -> datetime:
    # Predictions are in UTC. Only the display is local.
    return moment.astimezone(ZoneInfo(harbour.zone))
```

| High water | Before | Now | Published |
|---|--:|--:|--:|
| Saturday | 09:52 | 09:52 | 09:52 |
| Sunday | 10:31 | **11:31** | 11:31 |
"""
CALLS = [
    ("Grep", {"pattern": "timedelta|utcoffset"}, "tides/table.py:41: timedelta(hours=1)"),
    ("Edit", {"file_path": "tides/table.py"}, "Edited."),
    ("Bash", {"command": "pytest tests/test_table.py -q"}, "14 passed in 0.31s"),
]


def converse(db: threadd.Client) -> threadd.Thread:
    start = datetime.now().replace(hour=9, minute=12) - timedelta(1)
    chat = db.create(
        "tides:bergen",
        title="Tide table is an hour off",
        cwd="~/code/tides",
        model=MODEL,
        tags=["bug", "time zones"],
        state={"harbour": "Bergen", "tests_pass": True, "user:units": "metric"},
        created_at=start,
    )

    def say(role: str, *parts: v1.Part, **fields: Any) -> None:
        chat.append(threadd.Turn.new(role=role, parts=parts, created_at=start, **fields))

    say("user", v1.Part(text=QUESTION))
    say("assistant", v1.Part(reasoning=v1.Reasoning(text=THOUGHT)), model=MODEL)
    for name, arguments, result in CALLS:
        call = v1.ToolCall(id=name, name=name, arguments=json.dumps(arguments))
        say("assistant", v1.Part(tool_call=call))
        say("tool", v1.Part(tool_result=v1.ToolResult(call_id=name, text=result)))
    usage = {"input_tokens": 4210, "output_tokens": 688, "cache_read_tokens": 31_950}
    window = {"context_window": 36_800, "max_context_window": 200_000}
    say("assistant", v1.Part(text=ANSWER), usage=usage | window)
    start += timedelta(minutes=3)
    say("user", v1.Part(text="Good. What happens in October, when an hour comes twice?"))
    chat.put_artifact(b"day,high water\nSaturday,09:52\nSunday,11:31\n", name="bergen.csv")
    return chat


def photograph(link: str, chat: threadd.Thread) -> bytes:
    with sync_playwright() as playwright, chat.lock(), chat.draft() as reply:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 880}, device_scale_factor=1.5)
        page.goto(f"{link}thread?id={chat.id}")
        reply.text("Both are kept, in order, because the rows are sorted in UTC and")
        page.locator(".draft").wait_for()
        page.evaluate("scrollTo(0, 0)")
        return page.screenshot()


def main() -> None:
    with Daemon() as daemon, daemon.connect(namespace="default") as db:
        command = [sys.executable, "-m", "threadd", "web"]
        # With --address, the picture would show the throwaway socket in the command that resumes.
        others = {name: value for name, value in os.environ.items() if "THREADD" not in name}
        env = others | {"THREADD_HOME": str(daemon.home)}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as viewer:
            try:
                assert viewer.stdout
                picture = photograph(viewer.stdout.readline().strip(), converse(db))
            finally:
                viewer.terminate()
    TARGET.parent.mkdir(exist_ok=True)
    Image.open(io.BytesIO(picture)).quantize(256, Image.Quantize.FASTOCTREE).save(
        TARGET, optimize=True
    )


if __name__ == "__main__":
    main()
