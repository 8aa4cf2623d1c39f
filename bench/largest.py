"""The largest form of every call that the default limits allow, in an order in which they work."""

import hashlib
import json
import os
from collections.abc import Iterator
from itertools import cycle, islice, pairwise

from google.protobuf.message import Message

import threadd
from bench.corpus import Corpus
from threadd import v1
from threadd.common.limits import KIB, MIB, Limits

# A call's name, and its request. An upload has several.
Case = tuple[str, Message | list[Message]]

_LIMITS = Limits()
_PAIRS = _LIMITS.max_metadata_pairs


class Largest:
    """With a `share` under 1, the calls are that much smaller."""

    def __init__(self, db: threadd.Client, corpus: Corpus, share: float) -> None:
        self._db = db
        self._items = int(_LIMITS.max_request_items * share)
        self._writes = int(_LIMITS.max_batch_writes * share)
        self._turn_bytes = int(_LIMITS.max_turn_bytes * share) - KIB
        self._keys = [f"k{number}" for number in range(self._items)]
        texts = (message["content"] or "" for message in corpus.messages())
        self._prose = " ".join(islice(texts, 20_000)).encode("ascii", "ignore").decode()

    def cases(self) -> Iterator[Case]:
        for group in (
            self._threads,
            self._turns,
            self._inbox,
            self._state,
            self._records,
            self._artifacts,
        ):
            yield from group()
        yield from self._whole_store()
        yield from self._removals()

    def _threads(self) -> Iterator[Case]:
        tags = [f"{number:1000}" for number in range(_PAIRS)]
        fields = v1.ThreadFields(tags=tags, metadata=dict.fromkeys(tags, "v" * 1000))
        yield "Create, the most fields", v1.CreateRequest(id="fields", fields=fields)
        yield "GetBy", v1.GetByRequest(key="k", value="v", create=True, fields={"tags": tags})
        yield "Get", v1.GetRequest(thread_id="fields")
        yield "Update", v1.UpdateRequest(thread_id="fields", remove_tags=self._keys)
        create = v1.Write(create=v1.CreateRequest(fields={"user": "many"}))
        for name, atomic in (("Batch", False), ("Batch, atomic", True)):
            yield name, v1.BatchRequest(writes=[create] * self._writes, atomic=atomic)
        yield "List", v1.ListRequest(with_total=True, with_cwds=True, with_facets=True)
        yield "List, the most tags", v1.ListRequest(filter={"tags": tags})
        yield "Lock", v1.LockRequest(thread_id="fields", holder="h" * KIB, ttl={"nanos": 1})
        yield "Unlock", v1.UnlockRequest(thread_id="fields", lease_token="t" * KIB)
        yield "WaitForLease", v1.WaitForLeaseRequest(thread_id="fields", holder="h" * KIB)
        yield "Renew, refused", v1.RenewRequest(thread_id="fields", lease_token="t" * KIB)

    def _turns(self) -> Iterator[Case]:
        tiny = [v1.Turn(id=key, native=_chat("a")) for key in self._keys]
        parts = [v1.Part(text="a")] * (self._items - 1)
        fillings = {
            "turns": tiny,
            "parts": [v1.Turn(role="user", parts=parts)],
            "bytes": [v1.Turn(native=_chat(self._text(self._turn_bytes * 0.9)))] * 2,
        }
        for name, turns in fillings.items():
            yield "Create", v1.CreateRequest(id=name)
            empty = next(iter(self._db.stream(v1.ReadRequest(thread_id=name)))).validator
            yield f"Append, the most {name}", v1.AppendRequest(thread_id=name, turns=turns)
            yield f"Read, the most {name}", v1.ReadRequest(thread_id=name)
            yield f"ReadNew, the most {name}", v1.ReadNewRequest(thread_id=name, validator=empty)
            context = v1.ContextRequest(thread_id=name, format="anthropic", max_turns=1)
            context.max_turns = 1 if name == "bytes" else 0
            yield f"Context, the most {name}", context
        yield from self._huge_turns(fillings["bytes"])
        unsaved = [v1.Turn(id=f"u{key}", native=_chat("a")) for key in self._keys]
        yield (
            "CreateFork",
            v1.CreateForkRequest(source_id="turns", id="fork", mode="live_snapshot", turns=unsaved),
        )
        yield "Diff", v1.DiffRequest(left_id="turns", right_id="fork")
        for start in range(0, 2 * self._writes, self._writes):
            ids = ["fork", *self._keys][start : start + self._writes + 1]
            forks = (v1.CreateForkRequest(source_id=a, id=b) for a, b in pairwise(ids))
            chain = [v1.Write(create_fork=fork) for fork in forks]
            yield "Batch, a chain of forks", v1.BatchRequest(writes=chain)
        yield "Lineage", v1.LineageRequest(thread_id=ids[-1])
        yield "Tree", v1.TreeRequest(thread_id="turns")
        deltas = [v1.Delta(text="a"), v1.Delta(reasoning="a")] * (self._items // 2)
        yield "Publish", v1.PublishRequest(thread_id="turns", draft_id="d", deltas=deltas)
        yield "Watch, the most deltas", v1.WatchRequest(thread_id="turns")
        yield "Search", v1.SearchRequest(query="flight OR a*", filter={"contains": "a"})
        recall = v1.RecallRequest(limit=1000, passages_per_thread=1000, neighbours=10)
        recall.question = self._text(4 * KIB)
        yield "Recall", recall
        entries = [v1.Entry(turn={"turn": turn}) for turn in _numbered(tiny)]
        loaded = v1.Thread(id="loaded", uid=os.urandom(16).hex())
        yield "Load", v1.LoadRequest(thread={"thread": loaded}, entries=entries)

    def _huge_turns(self, turns: list[v1.Turn]) -> Iterator[Case]:
        yield "Create", v1.CreateRequest(id="huge")
        cursor = next(iter(self._db.stream(v1.ReadRequest(thread_id="huge")))).cursor
        append = v1.Write(append=v1.AppendRequest(thread_id="huge", turns=turns))
        yield "Batch, the most bytes", v1.BatchRequest(writes=[append])
        yield "Watch, the most bytes", v1.WatchRequest(thread_id="huge", cursor=cursor)
        yield "Search, the most bytes", v1.SearchRequest(query="flight")
        yield "Recall, the most bytes", v1.RecallRequest(question="flight")
        truncate = v1.TruncateRequest(thread_id="huge", pop=1, return_removed=True)
        yield "Truncate, the most bytes", truncate
        fork = v1.CreateForkRequest(source_id="huge", mode="live_snapshot", turns=turns)
        yield "CreateFork, the most bytes", fork
        entries = [v1.Entry(turn={"turn": turn}) for turn in _numbered(turns)]
        loaded = v1.Thread(id="huge, loaded", uid=os.urandom(16).hex())
        yield "Load, the most bytes", v1.LoadRequest(thread={"thread": loaded}, entries=entries)
        yield "Delete, the most bytes", v1.DeleteRequest(thread_id=loaded.id)

    def _inbox(self) -> Iterator[Case]:
        ids = self._keys[: _LIMITS.max_inbox_turns]
        yield "Create", v1.CreateRequest(id="inbox")
        tiny = [v1.Turn(id=key, native=_chat("a")) for key in ids]
        large = [v1.Turn(native=_chat(self._text(self._turn_bytes * 0.9)))]
        for name, turns in (("turns", tiny), ("bytes", large)):
            yield f"Enqueue, the most {name}", v1.EnqueueRequest(thread_id="inbox", turns=turns)
            yield f"ReadInbox, the most {name}", v1.ReadInboxRequest(thread_id="inbox")
            yield f"Accept, the most {name}", v1.AcceptRequest(thread_id="inbox")
        values = dict.fromkeys(self._keys[:_PAIRS], json.dumps([1] * 80))
        yield "Annotate", v1.AnnotateRequest(thread_id="inbox", turn=1, values=values)
        yield "List, the most annotations", v1.ListRequest(filter={"annotations": values})

    def _state(self) -> Iterator[Case]:
        scope, values = v1.Scope(thread_id="state"), dict.fromkeys(self._keys, "1")
        yield "Create, the most state", v1.CreateRequest(id="state", state=values)
        yield "GetState, the most keys", v1.GetStateRequest(scope=scope, keys=self._keys)
        yield "GetState, all", v1.GetStateRequest(scope=scope)
        template = "".join(f"{{{key}}}" for key in self._keys)
        yield "Render", v1.RenderRequest(scope=scope, template=template)
        yield "SetState, the most expected", v1.SetStateRequest(scope=scope, expected=values)
        fork = v1.CreateForkRequest(source_id="state", drop_keys=self._keys[:_PAIRS])
        yield "CreateFork, the most dropped keys", fork
        shared = {f"user:{key}": "1" for key in self._keys}
        user = v1.Scope(user={"user": "many"})
        yield "SetState, the most keys", v1.SetStateRequest(scope=user, values=shared)
        count = 2 * self._turn_bytes // MIB
        large = {key: json.dumps([1] * 300_000 + [key]) for key in self._keys[:count]}
        yield "SetState, the most bytes", v1.SetStateRequest(scope=scope, values=large)
        yield "GetState, the most bytes", v1.GetStateRequest(scope=scope, keys=large)

    def _records(self) -> Iterator[Case]:
        scope, keys = v1.Scope(thread_id="state"), [key.encode() for key in self._keys]
        changes = [v1.RecordChange(put={"key": key, "value": b"v"}) for key in keys]
        yield "WriteRecords, the most keys", v1.WriteRecordsRequest(scope=scope, changes=changes)
        yield "GetRecords", v1.GetRecordsRequest(scope=scope, keys=keys)
        yield "ScanRecords", v1.ScanRecordsRequest(scope=scope)
        yield "CreateFork, with records", v1.CreateForkRequest(source_id="state", with_records=True)
        puts = [{"put": {"key": key, "value": os.urandom(self._turn_bytes)}} for key in keys[:2]]
        yield "WriteRecords, the most bytes", v1.WriteRecordsRequest(scope=scope, changes=puts)
        yield "GetRecords, the most bytes", v1.GetRecordsRequest(scope=scope, keys=keys[:2])
        yield "ScanRecords, the most bytes", v1.ScanRecordsRequest(scope=scope)
        everything = [v1.RecordChange(delete_range={})]
        yield "WriteRecords, a range", v1.WriteRecordsRequest(scope=scope, changes=everything)

    def _artifacts(self) -> Iterator[Case]:
        scope, content = v1.Scope(thread_id="state"), os.urandom(self._turn_bytes)
        yield (
            "PutArtifact, the most bytes",
            [v1.PutArtifactRequest(scope=scope, name="file", data=content)],
        )
        yield "GetArtifact, the most bytes", v1.GetArtifactRequest(scope=scope, name="file")
        yield "ListArtifacts", v1.ListArtifactsRequest(scope=scope)
        artifact_id = hashlib.sha256(content).hexdigest()[:32]
        yield "ReleaseArtifact", v1.ReleaseArtifactRequest(scope=scope, id=artifact_id)

    def _whole_store(self) -> Iterator[Case]:
        yield "Dump, the most ids", v1.DumpRequest(thread_ids=["k0"] * self._items)
        yield "Dump, all, with the most bytes", v1.DumpRequest(all=True)
        yield "CountUser", v1.CountUserRequest(user="many")
        yield "DumpUser", v1.DumpUserRequest(user="many")
        yield "ListScopes", v1.ListScopesRequest()
        yield "ListNamespaces", v1.ListNamespacesRequest()
        tags = self._keys[:_PAIRS]
        token = v1.Token(name="t", access="ACCESS_READ", namespaces=tags)
        yield "CreateToken", v1.CreateTokenRequest(token=token, secret="s" * 256)
        yield "MintToken", v1.MintTokenRequest(user="u" * KIB)
        yield "ListTokens", v1.ListTokensRequest()
        yield "RevokeToken", v1.RevokeTokenRequest(name="t")
        yield "Usage, turn by turn", v1.UsageRequest(with_unpriced=True)
        for name in ("Usage", "Stats", "Ping", "WatchAll", "Verify", "Backup", "Compact"):
            yield name, getattr(v1, f"{name}Request")()

    def _removals(self) -> Iterator[Case]:
        yield (
            "Redact, the most turns",
            v1.RedactRequest(thread_id="loaded", texts=self._keys[100:356]),
        )
        yield "Truncate", v1.TruncateRequest(thread_id="turns", keep=0, return_removed=True)
        yield "Delete", v1.DeleteRequest(thread_id="state")
        yield f"Erase, {2 * self._writes:,} threads", v1.EraseRequest(user="many")

    def _text(self, size: float) -> str:
        return "".join(islice(cycle([self._prose]), int(size) // len(self._prose) + 1))[: int(size)]


def _chat(content: str) -> v1.Native:
    message = {"role": "user", "content": content}
    return v1.Native(format="openai-chat", data=json.dumps(message).encode())


def _numbered(turns: list[v1.Turn]) -> Iterator[v1.Turn]:
    for seq, turn in enumerate(turns, 1):
        yield v1.Turn(seq=seq, id=turn.id, role="user", native=turn.native)
