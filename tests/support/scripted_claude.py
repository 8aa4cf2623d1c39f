"""Stands in for the program that the Claude Agent SDK starts. It answers with all it was told."""

import json
import os
import sys
import uuid
from pathlib import Path

SESSION = "5e551000-0000-4000-8000-00000000000a"


def send(**message):
    print(json.dumps(message), flush=True)


def entry(role, content):
    message = {"role": role, "content": content}
    return {"type": role, "uuid": str(uuid.uuid4()), "sessionId": SESSION, "message": message}


def answer(prompt):
    path = Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", os.environ["PROJECT"])
    path /= f"{SESSION}.jsonl"
    before = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    told = [each["message"]["content"] for each in before if each["type"] == "user"]
    reply = " + ".join([*told, prompt])
    entries = [entry("user", prompt), entry("assistant", reply)]
    send(type="transcript_mirror", filePath=str(path), entries=entries)
    counts = {"duration_ms": 1, "duration_api_ms": 1, "num_turns": 1}
    send(
        type="result", subtype="success", is_error=False, session_id=SESSION, result=reply, **counts
    )


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if request["type"] == "control_request":
            response = {"subtype": "success", "request_id": request["request_id"], "response": {}}
            send(type="control_response", response=response)
        else:
            answer(request["message"]["content"])
