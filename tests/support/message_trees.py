"""Builds the documents that hold a tree of messages. `parents` maps each text to its parent's."""

import json

from support.importing import threads

from threadd.apps.exporter import Exporter

# A question with two answers, of which the second goes on. The order is not that of any path.
PARENTS = {"q2": "a2", "a1": "q1", "q1": None, "a2": "q1"}


def ore_tree(parents=PARENTS, tip="q2", **controls):
    def artifact(kind, **data):
        return {"kind": kind, "data": {"kind": kind, **data}}

    usage = artifact("usage", prompt_tokens=10, completion_tokens=5, total_tokens=15)
    turns = [
        {"id": text}
        | ({"parent_id": parent} if parent else {})
        | {
            "role": "user" if text.startswith("q") else "assistant",
            "artifacts": [artifact("text", content=text), *[usage] * text.startswith("a")],
            "timestamp": f"2026-08-01T10:00:0{text[1]}Z",
        }
        | ({"metadata": {"control": controls[text]}} if text in controls else {})
        for text, parent in parents.items()
    ]
    return {"id": "tree", "current_tip": tip, "turns": turns}


def claude_ai_tree(parents=PARENTS):
    messages = [
        {
            "uuid": text,
            "parent_message_uuid": parent or "00000000-0000-4000-8000-000000000000",
            "sender": "human" if text.startswith("q") else "assistant",
            "text": text,
        }
        for text, parent in parents.items()
    ]
    return {"uuid": "tree", "name": "Tree", "chat_messages": messages}


def chatgpt_reply(text, **metadata):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": "assistant"}, "content": content, "metadata": metadata}
    return {"conversation_id": "cited", "mapping": {"a": {"id": "a", "message": message}}}


def saved(folder, document, name="document.json"):
    (folder / name).write_text(json.dumps(document))
    return folder / name


def exported(db, thread_id, format):
    return json.loads(b"".join(Exporter(db, print).thread(threads(db)[thread_id], format)[1]))
