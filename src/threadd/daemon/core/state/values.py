"""State: JSON values by key, each key routed to its owner by its prefix."""

from collections.abc import Iterable, Iterator, Mapping

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.common.limits import KIB, Limits, check_name
from threadd.common.sorting import in_order
from threadd.daemon import heap, tasks
from threadd.daemon.core import changelog, confinement, owners, threads
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.state import shared, trie
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, first
from threadd.daemon.storage.rows_pb2 import ThreadRow

USER, APP, TEMP = "user:", "app:", "temp:"
_LONG_CHARACTERS = 128 * KIB


def checked(values: Mapping[str, str], limits: Limits, field: str) -> dict[str, str]:
    """Check the values, and return those that are stored: all but the `temp:` keys."""
    for key, value in values.items():
        subject = f"{field}[{quoted(key)}]"
        check_name(key, f"a key of {field}")
        limits.check("max_state_value_bytes", len(value.encode()), subject)
        jsontext.loads(value, subject, limits.max_json_depth)
        if len(value) > _LONG_CHARACTERS:
            tasks.give_way()
    return {key: value for key, value in values.items() if not key.startswith(TEMP)}


def get_state(txn: Reader, call: Call, request: v1.GetStateRequest) -> v1.GetStateResponse:
    owner = owners.resolve(txn, call.namespace, request.scope)
    pairs = ((k, get(txn, owner, k)) for k in request.keys) if request.keys else _all(txn, owner)
    response, size = v1.GetStateResponse(), 0
    for key, value in pairs:
        if value is not None:
            size += len(key) + len(value)
            call.limits.check("max_request_bytes", size, "the state that was asked for")
            response.values[key] = value
    heap.warm(size, txn.pace)
    return response


def set_state(call: Call, request: v1.SetStateRequest) -> Step[v1.SetStateResponse]:
    wanted: dict[str, str | None] = dict(checked(request.values, call.limits, "values"))
    for key in request.delete_keys:
        if key in request.values:
            raise InvalidInput(f"the key {quoted(key)} is in both values and delete_keys")
        wanted[key] = None
    checked({key: text for key, text in request.expected.items() if text}, call.limits, "expected")

    def step(txn: Writer) -> v1.SetStateResponse:
        owner = owners.resolve(txn, call.namespace, request.scope)
        for key, expected in request.expected.items():
            if not _is_same(get(txn, owner, key) or "", expected, key):
                problem = f"the state key {quoted(key)} does not hold the expected value"
                raise failure(Reason.STATE_MISMATCH, f"{problem}; read it again", key=key)
        changed_keys = apply(txn, owner, wanted)
        report(txn, owner, changed_keys)
        if changed_keys and owner.thread is not None:
            threads.touch(txn, owner.thread)
            threads.save(txn, owner.thread)
        else:
            threads.keep_alive(txn, owner.thread)
        return v1.SetStateResponse(changed_keys=changed_keys)

    return step


def get(txn: Reader, through: Owner, key: str) -> str | None:
    owner, key = _route(through, key)
    if owner.thread is not None:
        return trie.get(txn, owner.thread.state, key)
    return shared.get(txn, owner, key)


def apply(txn: Writer, through: Owner, wanted: Mapping[str, str | None]) -> list[str]:
    """Set the keys, deleting those with None, and return the ones that changed.

    If the owner is a thread, the caller saves it.
    """
    changed_keys, own = [], {}
    for key in in_order(wanted, txn.pace):
        value, (owner, bare) = wanted[key], _route(through, key)
        if owner.thread is None:
            if shared.assign(txn, owner, bare, value):
                changed_keys.append(key)
        elif trie.get(txn, owner.thread.state, key) != value:
            own[key] = value
            changed_keys.append(key)
    if (thread := through.thread) is not None:
        thread.state = trie.swap(txn, thread.state, trie.changed(txn, thread.state, own))
    return changed_keys


def report(txn: Writer, through: Owner, changed_keys: Iterable[str]) -> None:
    if names := list(in_order(set(changed_keys), txn.pace)):
        thread = through.thread
        if thread is None:
            change = changelog.about_user(through.namespace, through.scope.user.user)
        else:
            change = changelog.about(thread)
        change.event.state_changed.scope.CopyFrom(through.scope)
        change.event.state_changed.keys.extend(names)
        changelog.record(txn, change)


def mark(txn: Writer, thread: ThreadRow, seq: int) -> None:
    """Record the state just before turn `seq`, unless it equals the tip's newest mark."""
    if thread.state != thread.marked_state:
        trie.retain(txn, thread.state)
        txn.put(keys.state_mark(thread.tip, seq), thread.state)
        thread.marked_state = thread.state


def marked(txn: Reader, segment: bytes, seq: int) -> bytes:
    """The root of the state just before the turn."""
    newest = first(txn.scan(keys.state_marks(segment), high=keys.number(seq + 1), reverse=True))
    return newest[1] if newest else b""


def at(txn: Writer, thread: ThreadRow, length: int, without: Iterable[str] = ()) -> bytes:
    """The root of the thread's own state just before turn `length` + 1, for `state_trie.swap`."""
    root, dropped = thread.state, set(without)
    if length < thread.info.turn_count:
        root = marked(txn, history.segment_at(txn, thread.tip, length + 1), length + 1)
        dropped.update(key for key, upto in thread.dropped_keys.items() if length < upto)
    present = [key for key in dropped if trie.get(txn, root, key) is not None]
    return trie.changed(txn, root, dict.fromkeys(present))


def _is_same(left: str, right: str, key: str) -> bool:
    """Whether two texts are the same JSON. An empty one stands for no value."""
    if left == right or not (left and right):
        return left == right
    return jsontext.equal(*(jsontext.loads(text, key, len(text)) for text in (left, right)))


def _all(txn: Reader, owner: Owner) -> Iterator[tuple[str, str]]:
    if owner.thread is None:
        yield from shared.items(txn, owner)
        return
    yield from trie.items(txn, owner.thread.state)
    for prefix in (USER, APP):
        if prefix not in confinement.state_prefixes_out_of_reach(owner.namespace):
            above, _ = _route(owner, prefix)
            yield from ((prefix + key, value) for key, value in _all(txn, above))


def _route(through: Owner, key: str) -> tuple[Owner, str]:
    """The owner that the key's prefix points to, and the key without that prefix."""
    if not key.startswith((USER, APP)):
        return through, key
    kind, scope = through.scope.WhichOneof("owner"), through.scope
    names = scope.user if through.thread is None else through.thread.info
    if key.startswith(USER) and kind in ("thread_id", "user"):
        return owners.of_user(through.namespace, names.app, names.user), key.removeprefix(USER)
    if key.startswith(APP) and kind != "namespace":
        app = scope.app if kind == "app" else names.app
        return owners.of_app(through.namespace, app), key.removeprefix(APP)
    raise InvalidInput(
        f"the key {quoted(key)} cannot be reached through the {kind} scope; use a thread's,"
        " or that of its owner"
    )
