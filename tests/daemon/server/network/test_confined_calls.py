"""CONFINED, for every call of the API.

The same requests go to two namespaces. Both hold mia's data, and one holds others' too. A confined
token must get the same replies from each, and leave the others' data as it was.
"""

import hashlib
import re
import uuid
from contextlib import closing

import pytest
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from support.clients import said
from support.network import METHODS, mint

import threadd
from threadd import v1
from threadd.client.methods import WRITE_NAMES, batch_of, copy_of

# Only the others' data has this word.
THEIRS = "zebra"
MINE, SCOPE = {"thread_id": "mine"}, {"scope": {"thread_id": "mine"}}
TURN = {"role": "user", "parts": [{"text": "more tide"}]}
DELTAS = [{"state_delta": {key: "2"}} for key in ("user:plan", "app:plan")]
KEYS = ["own", "user:plan", "app:plan"]
FILTERS = [{"filter": each} for each in ({"user": "bob"}, {"user": ""}, {"tags": [THEIRS]})]
GIVEN_AWAY = [{"fields": {"user": "bob"}}, {"fields": {"user": ""}}]
PAST = {"seconds": 1}

# For each call, a request that is in order, and then fields with which to overreach. `variants`
# aims each at other threads and owners too. They are sent in this order.
REQUESTS = {
    "Ping": [{}],
    "Get": [MINE, {"thread_id": "from-theirs"}, {"thread_id": "grandchild"}],
    "GetBy": [{"key": "topic", "value": "tides"}, {"key": THEIRS, "value": "1"}, *GIVEN_AWAY],
    "List": [{}, {"sort": "SORT_CREATED", "limit": 1}, *FILTERS],
    "Search": [{"query": "tide"}, {"query": THEIRS}, {"query": "tide OR moo*"}, *FILTERS],
    "Recall": [{"question": f"tide moon {THEIRS}"}, {"question": "moon"}, *FILTERS],
    "WatchAll": [{}],
    "Watch": [MINE],
    "Read": [MINE, {"thread_id": "from-theirs"}],
    "ReadNew": [MINE],
    "Context": [MINE | {"format": "openai-chat"}],
    "ReadInbox": [MINE],
    "Lineage": [MINE, {"thread_id": "from-theirs"}, {"thread_id": "grandchild"}],
    "Tree": [MINE, {"thread_id": "from-theirs"}, {"thread_id": "grandchild"}],
    "Diff": [{"left_id": "mine", "right_id": "mine"}],
    "GetState": [SCOPE, *({"keys": [key]} for key in KEYS)],
    "Render": [
        SCOPE | {"template": "{own?} {artifact.file?}"},
        *({"template": f"{{{key}?}}"} for key in KEYS),
    ],
    "GetRecords": [SCOPE | {"keys": [b"k"]}],
    "ScanRecords": [SCOPE],
    "GetArtifact": [SCOPE | {"name": "file"}, {"id": "THEIR ID"}, {"short_code": "THEIR CODE"}],
    "ListArtifacts": [SCOPE],
    "Create": [
        {},
        *GIVEN_AWAY,
        {"state": {"app:plan": "2"}},
        {"lineage": {"source_id": "theirs"}},
        {"id": "absent-source", "created_at": PAST},
    ],
    "CreateFork": [
        {"source_id": "mine"},
        *GIVEN_AWAY,
        *({"mode": "live_snapshot", "turns": [TURN | delta]} for delta in DELTAS),
    ],
    "Update": [
        MINE | {"fields": {"title": "T"}},
        *GIVEN_AWAY,
        {"lineage": {"source_id": "theirs"}},
    ],
    "Append": [
        MINE | {"turns": [TURN]},
        *({"turns": [TURN | delta]} for delta in DELTAS),
        {"turns": [{"role": "user", "parts": [{"file": {"artifact_id": "THEIR ID"}}]}]},
    ],
    "Annotate": [MINE | {"turn": 1, "values": {"rating": "1"}}],
    "Enqueue": [MINE | {"turns": [TURN]}, *({"turns": [TURN | delta]} for delta in DELTAS)],
    "Accept": [MINE],
    "Publish": [MINE | {"draft_id": "d", "deltas": [{"text": "a"}]}],
    "SetState": [
        SCOPE | {"values": {"own": "2"}},
        *({"values": {key: "3"}} for key in KEYS),
        *({"delete_keys": [key], "values": {}} for key in KEYS),
        {"expected": {"app:plan": f'"{THEIRS}"'}},
    ],
    "WriteRecords": [SCOPE | {"changes": [{"put": {"key": b"k", "value": b"new"}}]}],
    "PutArtifact": [SCOPE | {"data": b"new", "name": "file"}, {"short_code": "0" * 24}],
    "ReleaseArtifact": [SCOPE | {"id": "THEIR ID"}],
    "Truncate": [MINE | {"keep": 1}],
    "Batch": [{"writes": [{"append": MINE | {"turns": [TURN]}}]}],
    "Renew": [MINE | {"lease_token": "stale"}],
    "Unlock": [MINE | {"lease_token": "stale"}],
    "WaitForLease": [MINE | {"timeout": {"seconds": 60}}],
    "Lock": [MINE | {"preempt": True}],
    "Stats": [{}],
    "Usage": [{}],
    "Dump": [{}],
    "Load": [{}],
    "DumpUser": [{"user": "mia"}],
    "CountUser": [{"user": "mia"}],
    "Erase": [{"user": "bob"}],
    "Redact": [{"texts": [THEIRS]}],
    "ListScopes": [{}],
    "ListNamespaces": [{}],
    "MintToken": [{"user": "mia"}],
    "CreateToken": [{}],
    "ListTokens": [{}],
    "RevokeToken": [{"user": "mia"}],
    "Verify": [{}],
    "Backup": [{}],
    "Compact": [{}],
    "Delete": [MINE | {"force": True}],
}
# Stated apart from the daemon's table.
NEED_A_NAMESPACE = {
    *("Stats", "Usage", "Dump", "Load", "DumpUser", "CountUser", "Erase", "Redact", "ListScopes"),
    *("ListNamespaces", "MintToken", "CreateToken", "ListTokens", "RevokeToken", "Verify"),
    *("Backup", "Compact"),
}
NEED_A_USER = {"Create", "CreateFork", "GetBy", "WatchAll"}
OTHER_THREADS = ["theirs", "their-fork", "no-ones", hashlib.sha256(b"theirs").hexdigest()[:10]]
OTHER_OWNERS = [
    {"user": {"app": "shop", "user": "bob"}},
    {"user": {"app": "shop", "user": ""}},
    {"app": "shop"},
    {"namespace": True},
]
# These fields differ between any two namespaces, or between a fork and a copy.
INCIDENTAL = {
    *("uid", "sourceUid", "rootUid", "threadUid", "head", "version", "cursor", "validator"),
    *("createdAt", "updatedAt", "lastTurnAt", "expiresAt", "time", "token", "shortCode", "rank"),
}


def stock(owner, text):
    owner.state["own"] = text
    owner.records.put("k", text.encode())
    return owner.put_artifact(f"{text} file".encode(), name="file")


class World:
    """A namespace with mia's data and, if it is crowded, with others' too."""

    def __init__(self, daemon, is_crowded, only_mine):
        self.namespace = uuid.uuid4().hex
        self.db = db = daemon.connect(namespace=self.namespace)
        # A request gets all that an eavesdropper could have learned.
        self.leaked = {"THEIR ID": "0" * 32, "THEIR CODE": "0" * 24, "lease": "none"}
        opening = said("the tide and the moon")
        if is_crowded:
            theirs = db.create("theirs", user="bob", app="shop", metadata={"topic": "tides"})
            theirs.append(opening, *(said(f"{THEIRS} moon {n}") for n in range(3)))
            theirs.fork(1, id="from-theirs", user="mia", drop_keys=["topic"])
        else:
            db.create("from-theirs", user="mia", app="shop").append(opening)
        db.thread("from-theirs").fork(id="grandchild")
        mine = db.create("mine", user="mia", app="shop", cwd="/mia", metadata={"topic": "tides"})
        mine.append(said("when is high tide?"), said("tide and moon"))
        stock(mine, "my")
        if not only_mine:
            mine.state["user:plan"] = "free"
        if is_crowded:
            self._crowd(theirs, mine, only_mine)

    def _crowd(self, theirs, mine, only_mine):
        db = self.db
        theirs.update(cwd=f"/{THEIRS}", tags=[THEIRS], metadata={THEIRS: "1"}, provider=THEIRS)
        mine.fork(id="their-fork", user="bob").append(said(f"{THEIRS} tide"))
        db.create("no-ones", app="shop").append(said(f"{THEIRS} tide"))
        db.call(v1.CreateRequest(id="orphan", lineage={"source_id": "absent-source"}))
        owners = [*OTHER_OWNERS, *only_mine * [{"user": {"app": "shop", "user": "mia"}}]]
        for scope in owners:
            db.call(v1.SetStateRequest(scope=scope, values={"plan": f'"{THEIRS}"'}))
            stock(threadd.Scope(db._connection, v1.Scope(**scope)), THEIRS)
        artifact = stock(theirs, THEIRS)
        theirs.enqueue(said(THEIRS))
        lease = db.call(v1.LockRequest(thread_id="theirs", ttl={"seconds": 3000})).lease
        self.leaked = {"THEIR ID": artifact.id, "THEIR CODE": artifact.short_code}
        self.leaked["lease"] = lease.token

    def others_data(self, threads):
        found = [self.db.call(v1.GetRequest(thread_id=name)) for name in threads]
        scopes = [*({"thread_id": name} for name in threads), *OTHER_OWNERS]
        for scope in scopes:
            # A thread's whole state would include mia's, which her own token may change.
            keys = ["own", "app:plan"] if "thread_id" in scope else []
            found.append(self.db.call(v1.GetStateRequest(scope=scope, keys=keys)))
            found.append(self.db.call(v1.ScanRecordsRequest(scope=scope)))
            found += self.db.stream(v1.ListArtifactsRequest(scope=scope))
        for name in threads:
            found += [turn.proto for turn in self.db.thread(name).turns()]
        return found

    def filled(self, fields):
        if isinstance(fields, dict):
            return {name: self.filled(value) for name, value in fields.items()}
        if isinstance(fields, list):
            return list(map(self.filled, fields))
        return self.leaked.get(fields, fields) if isinstance(fields, str) else fields


def variants(name, world, only_mine):
    """The call's requests, then the first with each flag set, aimed elsewhere, and in a Batch."""
    descriptor, (base, *changes) = METHODS[name].input_type, REQUESTS[name]
    fields = descriptor.fields_by_name
    threads = OTHER_THREADS + only_mine * ["grandchild"]
    owners = OTHER_OWNERS + only_mine * [{"user": {"app": "shop", "user": "mia"}}]
    lease = {"lease_token": "lease"} if "lease_token" in fields else {}
    aimed = [
        {field: thread} | lease
        for field in fields
        if field.endswith("thread_id") or field in ("source_id", "left_id", "right_id")
        for thread in threads
    ]
    if "scope" in fields:
        aimed += [{"scope": scope} for scope in [*({"thread_id": t} for t in threads), *owners]]
    flags = [{field.name: True} for field in fields.values() if field.type == field.TYPE_BOOL]
    # A Delete that is in order ends a thread's token, so it comes after those that are not.
    for change in [*aimed, {}, *changes, *flags]:
        request = GetMessageClass(descriptor)(**world.filled(base | change))
        yield change, request
        if change and type(request) in WRITE_NAMES and name != "Delete":
            yield {"in a batch": change}, batch_of([request])


def outcome(client, request):
    method = METHODS[type(request).__name__.removesuffix("Request")]
    try:
        if method.client_streaming:
            header = copy_of(request)
            header.ClearField("data")
            replies = [client._connection.upload(header, memoryview(request.data))]
        elif method.name.startswith("Watch"):
            with client.stream(request) as pages:
                replies = [next(pages)]
        else:
            replies = client.stream(request).all() if method.server_streaming else None
            replies = [client.call(request)] if replies is None else replies
    except threadd.Error as error:
        return {"reason": error.reason, "message": str(error)}
    return {"replies": [essence(MessageToDict(reply)) for reply in replies]}


def essence(value):
    if isinstance(value, list):
        return list(map(essence, value))
    if isinstance(value, float):
        return round(value, 2)  # A search breaks ties by adding a little, at random.
    if not isinstance(value, dict):
        return value
    if len(value.get("id", "")) == 36:  # The daemon made the id up.
        value = value | {"id": "", "fingerprint": ""}
    if "resumeToken" in value:
        value = value | {"resumeToken": ""}
    for ranked in value.keys() & {"hits", "passages"}:
        value = value | {ranked: sorted(value[ranked], key=lambda each: each["thread"]["id"])}
    return {name: essence(each) for name, each in value.items() if name not in INCIDENTAL}


def play(daemon, world, secret, only_mine):
    """The outcome of each request, by its call and how it differs from the one that is in order."""
    outcomes = {}
    with daemon.remote(secret, world.namespace) as client:
        for name in REQUESTS:
            for change, request in variants(name, world, only_mine):
                if name == "ReadNew":
                    read = v1.ReadRequest(thread_id="mine")
                    request.validator = world.db.stream(read).all()[-1].validator
                found = re.sub(r"minted-\w+", "", repr(outcome(client, request)))
                for label, leaked in world.leaked.items():
                    found = found.replace(leaked, label) if len(leaked) > 8 else found
                outcomes[name, repr(change)] = found
    return outcomes


def test_every_call_has_its_requests():
    assert REQUESTS.keys() == METHODS.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    "confinement", [{"user": "mia"}, {"thread_id": "mine"}], ids=["user", "thread"]
)
def test_others_data_makes_no_difference(on_each_store, confinement):
    daemon, only_mine, played = on_each_store, "thread_id" in confinement, []
    for is_crowded in (False, True):
        with closing((world := World(daemon, is_crowded, only_mine)).db):
            others = [*OTHER_THREADS[:3], "orphan", *only_mine * ["grandchild"]] * is_crowded
            before = world.others_data(others)
            secret = world.db.mint_token(access="write", **confinement).secret
            played.append(play(daemon, world, secret, only_mine))
            assert world.others_data(others) == before, "CONFINED"
    alone, crowded = played
    for asked, found in crowded.items():
        assert found == alone[asked], f"CONFINED: {asked}"

    refused = NEED_A_NAMESPACE | (NEED_A_USER if only_mine else set())
    expected = dict.fromkeys(refused, "PERMISSION_DENIED") | {"Renew": "LEASE_LOST"}
    for name in REQUESTS:
        assert expected.get(name, "'replies'") in crowded[name, "{}"], name


@pytest.mark.slow
def test_the_requests_do_reach_others_data_with_a_wider_token(daemon):
    """Or the test above could not fail."""
    played = []
    for is_confined in (True, False):
        with closing((world := World(daemon, True, False)).db):
            minted = world.db.mint_token(access="write", user="mia").secret
            secret = minted if is_confined else mint(daemon, "write", world.namespace)
            played.append(play(daemon, world, secret, False))
    confined, wide = played
    differing = {name for (name, change), found in wide.items() if found != confined[name, change]}
    # Watches are compared in test_confinement.py, and each write was sent in a Batch too.
    assert REQUESTS.keys() - NEED_A_NAMESPACE - differing <= {"Ping", "WatchAll", "Batch"}
