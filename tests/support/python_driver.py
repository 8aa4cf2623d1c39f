"""The verbs of the Go and TypeScript drivers, on the Python client: one JSON object a line."""

import asyncio
import json
import os
import sys
import warnings
from pathlib import Path

from google.protobuf import json_format
from google.protobuf.message import Message

import threadd.aio
from threadd import v1


def parsed(kind, request):
    return json_format.ParseDict(request or {}, kind())


def given(message):
    """The fields that are set, as keyword arguments."""
    return {field.name: value for field, value in message.ListFields()}


def filtered(request):
    """The same, with the filter's fields among them."""
    arguments = given(request) | given(request.filter)
    arguments.pop("filter", None)
    if texts := arguments.get("annotations"):
        arguments["annotations"] = {name: json.loads(text) for name, text in texts.items()}
    return arguments


def seconds(ms):
    return None if ms is None else ms / 1000


class Verbs:
    """Each takes the arguments of its order. `self.chat` is the order's thread."""

    db = None

    def __init__(self, warned):
        self.warned = warned

    async def obey(self, verb, thread, cancel_ms=None, **arguments):
        self.chat = None
        if thread:
            if thread not in self.threads:
                self.threads[thread] = await self.db.thread(thread, check=False)
            self.chat = self.threads[thread]
        async with asyncio.timeout(seconds(cancel_ms)):
            return await getattr(self, verb)(**arguments)

    async def connect(self, env, timeout_ms, retry_ms):
        if self.db:
            await self.db.close()
        os.environ.update(env)
        self.threads = {}
        self.db = await threadd.aio.connect(
            timeout=seconds(timeout_ms), retry_for=seconds(retry_ms)
        )

    async def close(self):
        await self.db.close()

    async def warnings(self):
        messages = [str(each.message) for each in self.warned if each.category is UserWarning]
        self.warned.clear()
        return messages

    async def create(self, request):
        asked = parsed(v1.CreateRequest, request)
        return (await self.db.create(asked.id, exist_ok=asked.exist_ok, **given(asked.fields))).id

    async def get_by(self, request):
        asked = parsed(v1.GetByRequest, request)
        fields = given(asked.fields)
        return (await self.db.get_by(asked.key, asked.value, create=asked.create, **fields)).id

    async def list(self, request):
        return await (await self.db.list(**filtered(parsed(v1.ListRequest, request)))).all()

    async def search(self, request):
        return await (await self.db.search(**filtered(parsed(v1.SearchRequest, request)))).all()

    async def recall(self, request):
        found = await self.db.recall(**filtered(parsed(v1.RecallRequest, request)))
        passages = [passage.proto async for passage in found]
        return v1.RecallResponse(passages=passages, notice=found.notice)

    async def erase(self, request):
        return await self.db.erase(**request)

    async def redact(self, request):
        arguments = filtered(parsed(v1.RedactRequest, request))
        texts = arguments.pop("texts", ())
        return [each.proto for each in await (self.chat or self.db).redact(*texts, **arguments)]

    async def delete(self):
        return await self.chat.delete()

    async def say(self, text):
        return await self.chat.append(v1.Turn(role="user", parts=[v1.Part(text=text)]))

    async def append(self, request):
        return await self.chat.append(*parsed(v1.AppendRequest, request).turns)

    async def read(self):
        return {"turns": await (await self.chat.turns()).all()}

    async def context(self, request):
        return (await self.chat.context(**given(parsed(v1.ContextRequest, request)))).proto

    async def fork(self, request):
        return (await self.chat.fork(parsed(v1.CreateForkRequest, request).at)).id

    async def enqueue(self, request):
        arguments = given(parsed(v1.EnqueueRequest, request))
        return await self.chat.enqueue(*arguments.pop("turns"), **arguments)

    async def enqueue_text(self, text):
        return await self.chat.enqueue(v1.Turn(role="user", parts=[v1.Part(text=text)]))

    async def inbox(self):
        return await self.chat.inbox()

    async def accept(self, request=None):
        turns = await self.chat.accept(**request or {})
        return {"turns": turns, "head": turns.head, "unanswered": turns.unanswered}

    async def annotate(self, request):
        asked = parsed(v1.AnnotateRequest, request)
        (name,) = asked.values or asked.delete_names
        value = json.loads(asked.values[name]) if asked.values else threadd.UNSET
        await self.chat.annotate(asked.turn_id or asked.turn, name, value)

    async def copy_annotation(self, seq, key, text):
        await self.chat.annotate(seq, text, await self._annotation(seq, key))

    async def list_alike(self, seq, key):
        listing = await self.db.list(annotations={key: await self._annotation(seq, key)})
        return [info.id async for info in listing]

    async def _annotation(self, seq, key):
        return (await self.read())["turns"][seq - 1].annotations[key]

    async def move_state(self, key, text):
        await self.chat.state.write({text: await self.chat.state.get(key)}, delete=[key])

    async def write_records(self, request):
        asked = parsed(v1.WriteRecordsRequest, request)
        expected = {each.key: each.version for each in asked.expected}
        return await self.chat.records.write(*asked.changes, expected=expected)

    async def get_records(self, request):
        found = await self.chat.records.get_many(parsed(v1.GetRecordsRequest, request).keys)
        return [record for record in found if record]

    async def scan_records(self, request):
        arguments = given(parsed(v1.ScanRecordsRequest, request))
        keys = given(arguments.pop("range", v1.KeyRange()))
        return await (await self.chat.records.scan(**keys, **arguments)).all()

    async def put(self, key, path):
        await self.chat.put_artifact(await asyncio.to_thread(Path(path).read_bytes), name=key)

    async def fetch(self, key, path):
        await asyncio.to_thread(Path(path).write_bytes, await self.chat.get_artifact(name=key))

    async def lock(self, text=None, ttl_ms=30_000, wait_ms=0):
        self.lease = await self.chat.lock(holder=text, ttl=seconds(ttl_ms), wait=seconds(wait_ms))

    async def release(self, failed=False):
        await self.lease.release(failed=failed)

    async def work(self, key):
        async with await self.chat.lock():
            await self.chat.accept()
            if key:
                raise RuntimeError("the model is down")

    async def watch(self):
        self.events = await self.chat.watch()

    async def next(self):
        return await anext(self.events)


def plain(value):
    message = value if isinstance(value, Message) else value.proto
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def described(error):
    if not isinstance(error, threadd.Error):
        kinds = ["Cancelled"] if isinstance(error, TimeoutError) else []
        return {"kinds": kinds, "message": repr(error)}
    kinds = [kind.__name__ for kind in type(error).mro()]
    facts = {"reason": error.reason, "message": str(error), "metadata": dict(error.metadata)}
    return {"kinds": kinds[: kinds.index("Error")], **facts}


async def main(verbs):
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            outcome = {"result": await verbs.obey(**json.loads(line))}
        except Exception as error:
            outcome = {"error": described(error)}
        print(json.dumps(outcome, default=plain), flush=True)


if __name__ == "__main__":
    with warnings.catch_warnings(record=True, action="always") as warned:
        asyncio.run(main(Verbs(warned)))
