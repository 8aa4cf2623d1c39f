"""Builds the logs of Claude Code and Codex, and shows what became of them."""

import json
from datetime import UTC, datetime, timedelta
from uuid import UUID

from support.importing import jsonl, threads, turns

from threadd import v1

A, B, C = (str(UUID(int=number, version=4)) for number in (1, 2, 3))
PREVIOUS = object()


class _Log:
    def __init__(self, id, start=0):
        self.id, self.clock, self.records = id, start, []

    def time(self, seconds=2):
        self.clock += seconds
        return (datetime(2026, 5, 1, tzinfo=UTC) + timedelta(seconds=self.clock)).isoformat()

    def save(self, folder, name=None, length=None):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name or self.id}.jsonl"
        path.write_text(jsonl(self.records[:length]))
        return path


class Transcript(_Log):
    """Each method adds a record, and returns its uuid."""

    tip = None

    def add(self, kind, parent=PREVIOUS, **more):
        uuid = str(
            UUID(int=UUID(self.id).int << 32 & 2**128 - 1 | len(self.records) + 1, version=4)
        )
        parent = self.tip if parent is PREVIOUS else parent
        own = {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": self.id}
        self.records.append(own | {"cwd": "/srv/mill", "timestamp": self.time()} | more)
        self.tip = self.records[-1]["uuid"]
        return self.tip

    def user(self, content, parent=PREVIOUS, **more):
        return self.add("user", parent, message={"role": "user", "content": content}, **more)

    def reply(self, content, parent=PREVIOUS, id=None, tokens=100, **more):
        message = {
            "id": id or f"msg_{self.id[-4:]}{len(self.records):020}",
            "role": "assistant",
            "model": "claude-test",
            "content": [{"type": "text", "text": content} if isinstance(content, str) else content],
            "usage": {"input_tokens": tokens, "output_tokens": tokens // 10},
        }
        return self.add("assistant", parent, message=message, **more)

    def exchange(self, text, parent=PREVIOUS, tokens=100):
        self.user(text, parent)
        return self.reply(f"re {text}", tokens=tokens)

    def call(self, call_id, **more):
        return self.reply({"type": "tool_use", "id": call_id, "name": "Bash", "input": {}}, **more)

    def result(self, call_id, parent=PREVIOUS, text="ok"):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], parent)

    def queue(self, operation, **more):
        own = {"type": "queue-operation", "operation": operation, "sessionId": self.id}
        self.records.append(own | {"timestamp": self.time()} | more)

    def attach(self, prompt):
        queued = {"type": "queued_command", "commandMode": "prompt", "prompt": prompt}
        return self.add("attachment", attachment=queued)

    def compact(self, summary, kept=()):
        self.add("system", None, subtype="compact_boundary")
        boundary, anchor = self.records[-1], self.user(summary, isCompactSummary=True)
        if kept:
            boundary["compactMetadata"] = {
                "preservedMessages": {"anchorUuid": anchor, "uuids": kept}
            }
        return anchor

    def fork(self, id, style="branch"):
        """`/branch` names the source, a resumed copy keeps its id, and `--fork-session` neither."""
        fork = Transcript(id, self.clock + 100)
        if style == "flag":
            fork.queue("dequeue")
        for record in self.records:
            copy = record if style == "resume" else record | {"sessionId": id}
            origin = {"sessionId": self.id, "messageUuid": record.get("uuid")}
            fork.records.append(copy | {"forkedFrom": origin} if style == "branch" else copy)
        fork.tip = self.tip
        return fork


class Rollout(_Log):
    def __init__(self, id, start=0, total=0, first=0, **meta):
        super().__init__(id, start)
        self.total, self.first = total, first
        self.add("session_meta", {"id": id, "cwd": "/srv/mill", **meta})

    def add(self, kind, payload, seconds=2):
        line = {"timestamp": self.time(seconds), "ordinal": self.first + len(self.records)}
        self.records.append(line | {"type": kind, "payload": payload})

    def event(self, kind, **more):
        self.add("event_msg", {"type": kind, **more})

    def say(self, text, role="user"):
        self.add("response_item", item(text, role))

    def exchange(self, text, tokens=100):
        self.say(text)
        self.say(f"re {text}", "assistant")
        self.total += tokens
        counts = {
            f"{name}_token_usage": {"input_tokens": count, "output_tokens": count // 10}
            for name, count in (("total", self.total), ("last", tokens))
        }
        self.event("token_count", info=counts)

    def point_to(self, id):
        """A fork as newer versions write it, without a replay."""
        end = self.first + len(self.records)
        base = {"thread_id": self.id, "end_ordinal_exclusive": end}
        return Rollout(id, self.clock, self.total, end, forked_from_id=self.id, history_base=base)

    def fork(self, id, as_subagent=False):
        spawn = {"subagent": {"thread_spawn": {"parent_thread_id": self.id}}}
        meta = {"source": spawn} if as_subagent else {"forked_from_id": self.id}
        fork = Rollout(id, self.clock + 100, self.total, **meta)
        for record in self.records:
            fork.add(record["type"], record["payload"], seconds=0.001)
        return fork


def item(text, role="user"):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def context(db, thread_id):
    """The texts, and the ids of the calls and results, that a model would get."""
    reply = db.call(v1.ContextRequest(thread_id=thread_id, format="anthropic"))
    return [word for message in json.loads(reply.request)["messages"] for word in words(message)]


def words(message):
    if isinstance(blocks := message["content"], str):
        return [blocks]
    return [each.get("text") or each.get("id") or f"{each['tool_use_id']}!" for each in blocks]


def prompts(db, thread_id):
    typed = (turn for turn in turns(db, thread_id) if turn.role == "user" and not turn.injected)
    return [part.text for turn in typed for part in turn.parts if part.text]


def spent(db):
    """Each thread's input tokens, on which its totals and the usage report must agree."""
    totals = {id: thread.usage.input_tokens for id, thread in threads(db).items()}
    reported = dict.fromkeys(totals, 0)
    for page in db.stream(v1.UsageRequest()):
        for each in page.spendings:
            reported[each.thread_id] += each.usage.input_tokens
    assert reported == totals
    return totals


def contents(db):
    """All that an import decides, to compare two stores."""
    return {
        id: (t.title, t.usage, t.lineage.source_id, t.updated_at, dict(t.metadata), turns(db, id))
        for id, t in threads(db).items()
    }
