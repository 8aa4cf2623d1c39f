"""A seeded conversation with all four APIs, in which each reply answers a real Context.

The program behind it crashes, answers late, attaches odd files, and writes summaries. Every request
on the way must pass its vendor's check, and must hold or report all that its window's turns say.
"""

import base64
import io
import json
import os
import random
from itertools import count
from unittest import mock

from PIL import Image
from support import replies, vendors
from support.images import picture
from support.requests import outline, spans
from support.turns import call, file, image, native, reasoning, result, turn
from support.vendors import FORMATS, anthropic, openai
from support.vendors.common import objects_in, rule

from threadd import v1
from threadd.client.turns import turns_of
from threadd.daemon.core import write
from threadd.daemon.core.turns import prepare
from threadd.formats.messages.request import ends_with_assistant

# The repairs after which some of a turn is absent, or in another form.
_LOSSY = {"orphan_result", "unsupported_media", "dropped_media", "converted_image"}
_TALL = picture("png", (1, 9000))
_BITMAP = f"data:image/bmp;base64,{base64.b64encode(picture('bmp')).decode()}"


def _said(format, block):
    return native(format, {"role": "user", "content": [block]})


_ODDITIES = [
    turn("assistant", reasoning("Hm.")),
    turn("assistant", "Well, ", reasoning("Hm.", "c2ln", "gemini")),
    turn("assistant", "Ends in a space "),
    turn("user", " ", "Hm?"),
    turn("user", v1.Part(data=v1.Data(kind="vote", value="1"))),
    turn("user", file(inline=b"PK\0\xff", name="a.zip")),
    turn("user", image(url="https://example.com/chart")),
    turn("user", image(inline=_TALL)),
    _said("anthropic", replies.document("Chart", replies.png_block(_TALL))),
    _said("openai-chat", {"type": "image_url", "image_url": {"url": _BITMAP}}),
    _said("openai-responses", {"type": "input_file", "file_id": "file-1"}),
    turn("user", image(url="https://generativelanguage.googleapis.com/v1beta/files/a")),
    native("anthropic", replies.tool_removal()),
    turn("user", image(inline=picture("gif", frames=2))),
    turn("user", image(inline=picture("png", (2100, 1)))),
    turn("user", *[image(url="https://example.com/a.png")] * 20),
    turn("user", *[image(url="https://example.com/a.png")] * 101),
    turn("assistant", call("", "a.b", '{"cut')),
    turn("tool", result("nobody")),
    turn("event", "noise"),
    native("acme", {"say": "hi"}, role="assistant"),
    *(native(format, {"role": "user", "content": "\ud83d"}) for format in FORMATS[:3]),
]


class Lost(AssertionError):
    """A request lacks something, and no repair says so."""


class Simulation:
    def __init__(self, store, builder, seed):
        self._store, self._builder = store, builder
        self._chance = chance = random.Random(seed)
        self._id = os.urandom(16).hex()
        self._numbers = count(1)
        self._length = 0
        # For each turn that has one: its role, and a text that only it holds.
        self._marks = {}
        # The texts of the system turns that hold until the user speaks, and of those that have.
        self._reminders, self._expired = [], []
        # The results, approvals and server results that the program has not yet appended.
        self._owed, self._deferred, self._approved = [], [], []
        self._vendors = chance.choice([FORMATS, FORMATS, *([format] for format in FORMATS[1:3])])
        # A program that records each reply's window may change its budget. Another keeps to one.
        self._records = chance.random() < 0.5
        self._budget = self._any_budget()

    async def run(self, steps=30):
        await self._begin()
        actions = {self._ask: 5, self._reply: 8, self._answer: 5, self._oddity: 2}
        actions |= {self._summarize: 1, self._instruct: 0.4, self._remind: 0.6}
        for _ in range(steps):
            [action] = self._chance.choices(list(actions), list(actions.values()))
            await action()
            await self._context(self._chance.choice(FORMATS))
        for format in FORMATS:
            await self._context(format)

    def _any_budget(self):
        chance = self._chance
        tokens, turns = chance.randint(1, 500), chance.randint(1, 14)
        budget = chance.choice([{}, {}, {"max_tokens": tokens}, {"max_turns": turns}])
        return budget | {"stable": chance.random() < 0.5}

    async def _context(self, format):
        chance = self._chance
        if self._records and chance.random() < 0.2:
            self._budget = self._any_budget()
        closes = chance.random() < 0.5
        asked = v1.ContextRequest(thread_id=self._id, format=format, **self._budget)
        asked.end_with_user, asked.cache = closes, chance.choice(["", "", "5m", "1h"])
        reply = await self._builder("default", asked)
        request = json.loads(reply.request)
        vendors.check(format, request, strict=True, prefill=not closes)
        self._check_nothing_is_lost(format, request, reply)
        self._check_nothing_is_needless(format, request, reply)
        return request, reply

    def _check_nothing_is_needless(self, format, request, reply):
        field = vendors.LIST_FIELD[format]
        if any(repair.kind == "closing_turn" for repair in reply.repairs):
            spoken = [sent for sent in request[field] if sent.get("role") != "system"]
            rule(ends_with_assistant({field: spoken[:-1]}), "a closing turn after the user")
        shown = json.dumps(request | {field: [m for m in request[field] if "clear_at" not in m]})
        for reminder, question in self._expired:
            rule(reminder not in shown or question not in shown, "an expired system turn")

    def _check_nothing_is_lost(self, format, request, reply):
        absent = [*spans(reply.omitted), *spans(reply.replaced)]
        absent += [(repair.seq, repair.seq) for repair in reply.repairs if repair.kind in _LOSSY]
        lines = set(outline(format, request))
        for seq, (role, mark) in self._marks.items():
            is_sent = any(role == line[0] and mark in line[1] for line in lines)
            is_sent |= role == "tool" and mark in reply.request
            if not is_sent and not any(first <= seq <= last for first, last in absent):
                raise Lost(f"{format} lacks the {role} turn {seq}")

    async def _append(self, *messages, format="openai-chat", mark=None, window=None):
        turns = turns_of(messages, format)
        if window is not None and self._records:
            for each in turns:
                each.metadata["threadd.window"] = window
        await write.write(self._store, "default", v1.AppendRequest(thread_id=self._id, turns=turns))
        self._length += len(turns)
        if mark:
            self._marks[self._length] = mark

    def _name(self, stem):
        return f"{stem}{next(self._numbers)}x"

    async def _begin(self):
        await write.write(self._store, "default", v1.CreateRequest(id=self._id))
        if self._chance.random() < 0.5:
            await self._append(turn("system", "Be brief."))
        if self._chance.random() < 0.3:  # The store has lost this turn's artifact.
            with mock.patch.object(prepare, "artifacts_in", return_value=[]):
                await self._append(turn("user", image(artifact_id="0" * 32)))

    async def _ask(self):
        words = self._name("question")
        mark = {"type": "ephemeral", "ttl": self._chance.choice(["5m", "1h"])}
        self._expired += [(reminder, words) for reminder in self._reminders]
        self._reminders = []
        if self._chance.random() < 0.6:
            blocks = [replies.document(self._name("title"))] * (self._chance.random() < 0.3)
            blocks.append({"type": "text", "text": words, "cache_control": mark})
            message = native("anthropic", {"role": "user", "content": blocks})
        else:
            message = {"role": "user", "content": words}
        await self._append(message, mark=("user", words))

    async def _instruct(self):
        words = self._name("rule")
        await self._append(turn("system", words), mark=("system", words))

    async def _remind(self):
        self._reminders.append(words := self._name("reminder"))
        await self._append(replies.reminder(words), format="anthropic")

    async def _oddity(self):
        await self._append(self._chance.choice(_ODDITIES))

    async def _summarize(self):
        if self._length:
            first, last = sorted(self._chance.randint(1, self._length) for _ in "ab")
            ends = v1.Range(first=self._chance.choice([1, first]), last=last)
            role = self._chance.choice(["user", "user", "assistant", "event"])
            await self._append(turn(role, "So far.", replaces=ends))

    async def _answer(self):
        """Append some of what is owed. The rest comes late, or never."""
        while self._owed and self._chance.random() < 0.85:
            await self._owed.pop(self._chance.choice([0, -1]))()

    async def _reply(self):
        format = self._chance.choice(self._vendors)
        request, context = await self._context(format)
        if not request[vendors.LIST_FIELD[format]]:
            return await self._ask()
        if self._records and self._chance.random() < 0.15:  # The thread moves on meanwhile.
            await self._chance.choice([self._ask, self._summarize, self._instruct])()
        ids = [self._call_id() for _ in range(self._chance.choice([0, 0, 1, 1, 2]))]
        self._owed += [lambda id=id: self._result(format, id) for id in ids]
        words = self._name("answer") if not ids or self._chance.random() < 0.5 else None
        match format:
            case "anthropic":
                messages = self._anthropic(request, words, ids)
            case "openai-responses":
                messages = self._responses(words, ids)
            case "openai-chat":
                messages = [replies.chat_message(words, *ids)]
            case "gemini":
                searches = [self._name("search")] * self._chance.randint(0, 1)
                messages = [replies.gemini_content(words, *ids, searches=searches)]
        if self._chance.random() < 0.5:
            messages = [message.model_dump() for message in messages]
        await self._append(*messages, format=format, window=context.window)
        if self._chance.random() < 0.7:
            await self._answer()

    def _call_id(self):
        return self._chance.choices([self._name("call"), "again", "a:b" * 30], [8, 1, 1])[0]

    async def _result(self, format, id):
        words = self._name("found")
        if (roll := self._chance.random()) < 0.15:
            data = io.BytesIO()
            Image.new("RGB", (next(self._numbers), 1)).save(data, "png")
            message = turn("tool", result(id, media=[v1.Media(inline=data.getvalue())]))
            words = base64.b64encode(data.getvalue()).decode()
        elif format == "anthropic" and roll < 0.5:
            message = replies.tool_result(id, words, status="running")
            self._owed.append(lambda: self._result(format, id))
        else:
            message = {
                "anthropic": replies.tool_result(id, words),
                "openai-chat": {"role": "tool", "tool_call_id": id, "content": words},
                "openai-responses": {
                    "type": "function_call_output",
                    "call_id": id,
                    "output": words,
                },
                "gemini": replies.gemini_result(id, words),
            }[format]
        await self._append(message, format=format, mark=("tool", words))

    def _anthropic(self, request, words, ids):
        """One message, or one for each block, as Claude Code stores them."""
        chance = self._chance
        blocks = [replies.server_result(id) for id in self._deferred if id in json.dumps(request)]
        self._deferred = []
        if chance.random() < 0.8:
            before = [block.to_dict() for block in blocks]
            blocks.append(replies.thinking(anthropic.sign(request, before)))
            if chance.random() < 0.1:  # It ran out of tokens.
                return [replies.anthropic_message(*blocks)]
        caller = {}
        if chance.random() < 0.35:
            blocks.append(replies.server_call(search := self._name("srvtoolu_")))
            if chance.random() < 0.5:
                blocks.append(replies.server_result(search))
            else:
                self._deferred.append(search)
                words, caller = None, {"type": "code_execution_20250825", "tool_id": search}
        documents = [held for held in objects_in(request) if held.get("type") == "document"]
        if words and documents and documents[-1]["source"]["type"] == "text":
            blocks.append(replies.cited(words, len(documents) - 1, documents[-1]["title"]))
        elif words:
            blocks.append(replies.text(words))
        blocks += [replies.tool_use(id, **{"caller": caller} if caller else {}) for id in ids]
        groups = [[block] for block in blocks] if chance.random() < 0.3 else [blocks]
        return [replies.anthropic_message(*group) for group in groups]

    def _responses(self, words, ids):
        chance, indexes = self._chance, count()
        items = [replies.mcp_call(self._name("mcp_"), asked) for asked in self._approved]
        self._approved = []
        reasoned = self._name("rs_") if chance.random() < 0.7 else ""
        items += [replies.reasoning_item(reasoned)] if reasoned else []
        if reasoned and chance.random() < 0.1:  # It ran out of tokens.
            return items

        def new_id(kind):
            return openai.item_id(kind, reasoned, next(indexes)) if reasoned else self._name(kind)

        items += [replies.search_item(new_id("ws")) for _ in range(chance.choice([0, 0, 0, 2]))]
        items += [replies.message_item(new_id("msg"), words)] if words else []
        items += [replies.call_item(new_id("fc"), id) for id in ids]
        if chance.random() < 0.25:
            items.append(replies.approval_request(asked := self._name("mcpr_")))
            self._owed.append(lambda: self._approve(asked))
        return items

    async def _approve(self, asked):
        self._approved.append(asked)
        await self._append(replies.approval(asked))
