"""Builds and parses every key in the store. With rows.proto, this is the disk format.

A key's first byte names its table. Text of any length enters a key as its 16-byte `digest`, and
numbers are big-endian so that they sort. Uids and segment ids are 16 bytes that begin with the time
at which they were made. Leave out a builder's last arguments to get the prefix for a scan. A sealed
row has a checksum, as core/integrity.py describes.
"""

import hashlib
import os
import zlib
from functools import lru_cache

# Each table's comment lists the parts of its keys and, after a colon, its value.
THREAD = b"T"  # uid: ThreadRow, sealed
THREAD_ID = b"I"  # namespace, digest(id): uid
ORDER = b"O"  # namespace, sort, rank, uid
TERM = b"X"  # namespace, field, digest(value), rank of creation, uid
FORK = b"F"  # source uid, fork uid
ANCESTOR = b"P"  # uid: AncestorRow
TIMER = b"W"  # time, uid or (owner, record key) or the key of a token, purpose
REPLY = b"q"  # namespace, bucket, digest(request id): ReplyRow
RESTORING = b"Z"  # the whole key; it is there until a restore has finished

ACCESS_TOKEN = b"A"  # sha256 of the secret: Token, sealed
MINTED_TOKEN = b"m"  # digest(secret): MintedRow, sealed
TOKEN_OWNER = b"o"  # a thread's owner or the prefix of a user's, the key of a token confined to it
LAST_REVOCATION = b"z"  # the whole key: an id that changes whenever a token is revoked

SEGMENT = b"S"  # segment: SegmentRow
TURN = b"t"  # segment, seq: TurnRow
HOLD = b"R"  # segment, last seq held, holder: HELD_BY_THREAD or HELD_BY_SEGMENT
UNREFERENCED_SEGMENT = b"G"  # segment that lost a hold, and may have turns to free
TURN_SUMMARY = b"s"  # root segment, segment, seq of a turn that replaces others
TURN_ID = b"i"  # root segment, digest(id), segment, seq: digest of the turn's content
TURN_ARTIFACT = b"e"  # root segment, artifact, segment, seq

INBOX = b"B"  # uid, number: TurnRow
INBOX_ID = b"d"  # uid, digest(id): digest of the turn's content
WAITER = b"w"  # uid, ticket: the LeaseRow that it asks for
ANNOTATIONS = b"Y"  # uid, seq: AnnotationsRow, sealed
ANNOTATION_TERM = b"y"  # uid, digest of a name or of a name and value, seq

STATE_MARK = b"M"  # segment, seq: the root node of the state just before that turn
STATE_NODE = b"V"  # node: StateNode
STATE_COUNT = b"C"  # node: how many rows, marks and nodes point to it
SHARED_STATE = b"U"  # owner, digest(key): SharedStateRow, sealed

RECORD = b"K"  # owner, key: RecordRow
UNREFERENCED_RECORDS = b"L"  # owner that was deleted, and has records to free

ARTIFACT = b"a"  # namespace, artifact: Artifact
ARTIFACT_USE = b"h"  # namespace, artifact, then (owner, time), `used_by_turn` or `used_by_inbox`
SHORT_CODE = b"c"  # namespace, digest(code): artifact
REFERENCE = b"r"  # owner, time, artifact: ReferenceRow
REFERENCE_NAME = b"n"  # owner, digest(name), time, artifact
BLOB_USE = b"b"  # sha256, namespace, artifact
UNREFERENCED_BLOB = b"g"  # sha256 whose last artifact is gone

# Format 1 had these instead, and a start moves their rows. See `upgraded`.
OLD_REPLY, OLD_TURN_ID, OLD_TURN_ARTIFACT = b"Q", b"N", b"H"

HELD_BY_THREAD, HELD_BY_SEGMENT = b"t", b"s"
USED_BY_TURN, USED_BY_INBOX = b"T", b"B"
_THREAD_OWNER = b"t"
# The kinds of owner, besides a thread. The namespace follows each.
SHARED_OWNERS = _USER_OWNER, _APP_OWNER, _NAMESPACE_OWNER = b"u", b"a", b"n"
BY_UPDATED, BY_CREATED, BY_MESSAGE_COUNT = b"u", b"c", b"m"
METADATA, TAG, APP, USER, CWD, PROVIDER = b"m", b"t", b"a", b"u", b"d", b"p"
WAITING, ANNOTATION = b"w", b"n"
LEASE_TIMER, EXPIRY_TIMER, RECORD_TIMER, TOKEN_TIMER = b"l", b"e", b"r", b"t"

ID_BYTES = 16
SHA256_BYTES = 32
RANK_BYTES = 10
# The last seq in the hold of a thread that is still adding to the segment.
TO_THE_END = 2**64 - 1
_RANK_OF_ZERO = 2**72


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:ID_BYTES]


def number(value: int) -> bytes:
    return value.to_bytes(8)


def rank(value: int) -> bytes:
    """A sortable form of a count, or of nanoseconds in any year that a Timestamp can hold."""
    return (value + _RANK_OF_ZERO).to_bytes(RANK_BYTES)


def new_id(now: int) -> bytes:
    return number(now) + os.urandom(8)


def derived_id(original: bytes, namespace: str) -> bytes:
    """An id that follows from `original` and the namespace, and has the same time."""
    return original[:8] + hashlib.sha256(space(namespace) + original).digest()[:8]


def after(key: bytes) -> bytes:
    """The lowest key above `key`."""
    return key + b"\0"


def past(prefix: bytes) -> bytes | None:
    """The lowest key above all that start with `prefix`, if there is one."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


space = lru_cache(maxsize=1024)(digest)


def thread(uid: bytes) -> bytes:
    return THREAD + uid


def thread_id(namespace: str, id_digest: bytes = b"") -> bytes:
    return THREAD_ID + space(namespace) + id_digest


def orders(namespace: str) -> bytes:
    return ORDER + space(namespace)


def order(namespace: str, sort: bytes, place: bytes = b"") -> bytes:
    return ORDER + space(namespace) + sort + place


def term(namespace: str, field: bytes = b"", value_digest: bytes = b"") -> bytes:
    return TERM + space(namespace) + field + value_digest


def metadata_term(namespace: str, key: str, value: str) -> bytes:
    return term(namespace, METADATA, digest(f"{len(key)}:{key}{value}"))


def waiting_term(namespace: str) -> bytes:
    return term(namespace, WAITING, bytes(ID_BYTES))


def fork(source_uid: bytes, fork_uid: bytes = b"") -> bytes:
    return FORK + source_uid + fork_uid


def ancestor(uid: bytes) -> bytes:
    return ANCESTOR + uid


def timer(time: int, subject: bytes, purpose: bytes) -> bytes:
    return TIMER + number(time) + subject + purpose


def reply(namespace: str, request_id: str) -> bytes:
    return _reply(space(namespace), request_id.encode())


def _reply(space: bytes, request_id: bytes) -> bytes:
    # An id may be personal data, so it is hashed. The clients' ids begin with the time, so a bucket
    # made from the start of the id keeps the replies of the same quarter second on the same pages.
    bucket = (zlib.crc32(request_id[:9]) & 0xFFFF).to_bytes(2)
    return REPLY + space + bucket + hashlib.sha256(request_id).digest()[:ID_BYTES]


def access_token(sha256: bytes) -> bytes:
    return ACCESS_TOKEN + sha256


def minted_token(secret_digest: bytes) -> bytes:
    return MINTED_TOKEN + secret_digest


def token_owner(owner: bytes, token_key: bytes = b"") -> bytes:
    return TOKEN_OWNER + owner + token_key


def segment(segment: bytes) -> bytes:
    return SEGMENT + segment


def turns(segment: bytes) -> bytes:
    return TURN + segment


def turn(segment: bytes, seq: int) -> bytes:
    return TURN + segment + number(seq)


def holds(segment: bytes) -> bytes:
    return HOLD + segment


def hold(segment: bytes, upto: int, holder: bytes) -> bytes:
    return HOLD + segment + number(upto) + holder


def unreferenced_segment(segment: bytes) -> bytes:
    return UNREFERENCED_SEGMENT + segment


def place(segment: bytes, seq: int) -> bytes:
    """The end of a TURN_SUMMARY, TURN_ID or TURN_ARTIFACT key."""
    return segment + number(seq)


def turn_summary(root: bytes, place: bytes = b"") -> bytes:
    return TURN_SUMMARY + root + place


def turn_id(root: bytes, id_digest: bytes, place: bytes = b"") -> bytes:
    return TURN_ID + root + id_digest + place


def turn_artifact(root: bytes, artifact: bytes, place: bytes = b"") -> bytes:
    return TURN_ARTIFACT + root + artifact + place


def inbox(uid: bytes, position: int | None = None) -> bytes:
    return INBOX + uid + (b"" if position is None else number(position))


def inbox_id(uid: bytes, id_digest: bytes = b"") -> bytes:
    return INBOX_ID + uid + id_digest


def waiter(uid: bytes, ticket: bytes = b"") -> bytes:
    return WAITER + uid + ticket


def annotations(uid: bytes, seq: int | None = None) -> bytes:
    return ANNOTATIONS + uid + (b"" if seq is None else number(seq))


def annotation_term(uid: bytes, term_digest: bytes = b"", seq: int | None = None) -> bytes:
    return ANNOTATION_TERM + uid + term_digest + (b"" if seq is None else number(seq))


def state_marks(segment: bytes) -> bytes:
    return STATE_MARK + segment


def state_mark(segment: bytes, seq: int) -> bytes:
    return STATE_MARK + segment + number(seq)


def state_node(node: bytes) -> bytes:
    return STATE_NODE + node


def state_count(node: bytes) -> bytes:
    return STATE_COUNT + node


def thread_owner(uid: bytes) -> bytes:
    return _THREAD_OWNER + uid


def user_owner(namespace: str, user: str, app: str | None = None) -> bytes:
    """Without `app`, the prefix of that user's owners in all apps."""
    return _USER_OWNER + space(namespace) + digest(user) + (b"" if app is None else digest(app))


def app_owner(namespace: str, app: str) -> bytes:
    return _APP_OWNER + space(namespace) + digest(app)


def named_owners(namespace: str) -> tuple[bytes, bytes]:
    """The prefixes of all users' and all apps' owners."""
    return _USER_OWNER + space(namespace), _APP_OWNER + space(namespace)


def namespace_owner(namespace: str) -> bytes:
    return _NAMESPACE_OWNER + space(namespace)


def shared_state(owner: bytes, key: str | None = None) -> bytes:
    return SHARED_STATE + owner + (b"" if key is None else digest(key))


def record(owner: bytes, key: bytes = b"") -> bytes:
    return RECORD + owner + key


def unreferenced_records(owner: bytes) -> bytes:
    return UNREFERENCED_RECORDS + owner


def artifact(namespace: str, artifact: bytes) -> bytes:
    return ARTIFACT + space(namespace) + artifact


def artifact_use(namespace: str, artifact: bytes, user: bytes = b"") -> bytes:
    return ARTIFACT_USE + space(namespace) + artifact + user


def used_by_turn(segment: bytes, seq: int) -> bytes:
    return USED_BY_TURN + segment + number(seq)


def used_by_inbox(uid: bytes, position: int | None = None) -> bytes:
    return USED_BY_INBOX + uid + (b"" if position is None else number(position))


def artifact_uses(namespace: str) -> bytes:
    return ARTIFACT_USE + space(namespace)


def short_codes(namespace: str) -> bytes:
    return SHORT_CODE + space(namespace)


def short_code(namespace: str, code: str) -> bytes:
    return SHORT_CODE + space(namespace) + digest(code)


def reference(owner: bytes, time: bytes = b"", artifact: bytes = b"") -> bytes:
    return REFERENCE + owner + time + artifact


def reference_name(owner: bytes, name: str, time: bytes = b"", artifact: bytes = b"") -> bytes:
    return REFERENCE_NAME + owner + digest(name) + time + artifact


def blob_uses(sha256: bytes) -> bytes:
    return BLOB_USE + sha256


def blob_use(sha256: bytes, namespace: str, artifact: bytes) -> bytes:
    return BLOB_USE + sha256 + space(namespace) + artifact


def unreferenced_blob(sha256: bytes) -> bytes:
    return UNREFERENCED_BLOB + sha256


# The parsers. `rest` is what a scan gives: a key without the prefix that was scanned.

_OWNER_BYTES = {
    _THREAD_OWNER: 1 + ID_BYTES,
    _USER_OWNER: 1 + 3 * ID_BYTES,
    _APP_OWNER: 1 + 2 * ID_BYTES,
    _NAMESPACE_OWNER: 1 + ID_BYTES,
}


def split_table(key: bytes) -> tuple[bytes, bytes]:
    return key[:1], key[1:]


def parse_number(rest: bytes) -> int:
    """The number with which `rest` begins: a seq, or the time of an id or a timer."""
    return int.from_bytes(rest[:8])


def leading_id(rest: bytes) -> bytes:
    """The id or digest with which `rest` begins."""
    return rest[:ID_BYTES]


def trailing_id(rest: bytes) -> bytes:
    """The id with which a key ends, such as the uid of an ORDER or TERM key."""
    return rest[-ID_BYTES:]


def parse_turn(rest: bytes) -> tuple[bytes, int]:
    """The id and number of a `place`, or of a key such as a TURN's. A SEGMENT key gives 0."""
    return rest[:ID_BYTES], int.from_bytes(rest[ID_BYTES:])


def parse_hold(rest: bytes) -> tuple[int, bytes]:
    """The last seq held and the holder, from under `holds`."""
    return parse_number(rest), rest[8:]


def parse_timer(rest: bytes) -> tuple[int, bytes, bytes]:
    """The time, subject and purpose."""
    return parse_number(rest), rest[8:-1], rest[-1:]


def split_owner(rest: bytes) -> tuple[bytes, bytes]:
    """The owner with which `rest` begins, and what follows it."""
    length = _OWNER_BYTES[rest[:1]]
    return rest[:length], rest[length:]


def owning_thread(rest: bytes) -> bytes | None:
    """The uid of the owner with which `rest` begins, if that owner is a thread."""
    return leading_id(rest[1:]) if rest.startswith(_THREAD_OWNER) else None


def using_turn(user: bytes) -> tuple[bytes, int] | None:
    """The segment and seq in an artifact's use, if the user is a turn."""
    return parse_turn(user[1:]) if user.startswith(USED_BY_TURN) else None


def using_inbox(user: bytes) -> bytes | None:
    """The uid of the thread in an artifact's use, if the user is a turn in its inbox."""
    return leading_id(user[1:]) if user.startswith(USED_BY_INBOX) else None


def indexed_thread(key: bytes, value: bytes) -> bytes | None:
    """The uid of the thread that this index entry is for, if it is for one."""
    table, rest = split_table(key)
    if table == THREAD_ID:
        return value
    if table in (INBOX_ID, ANNOTATION_TERM):
        return leading_id(rest)
    if table == TIMER:
        _, subject, purpose = parse_timer(rest)
        return None if purpose in (RECORD_TIMER, TOKEN_TIMER) else subject
    is_threads = table in (ORDER, TERM, FORK) or (table, value) == (HOLD, HELD_BY_THREAD)
    return trailing_id(rest) if is_threads else None


def parse_reference(rest: bytes) -> tuple[bytes, bytes, bytes]:
    """The owner, time and artifact of a REFERENCE key."""
    owner, following = split_owner(rest)
    return owner, following[:8], following[8:]


def table_of(key: bytes) -> bytes:
    return key[:1]


def split_id(rest: bytes) -> tuple[bytes, bytes]:
    """The id or digest with which `rest` begins, and what follows it."""
    return rest[:ID_BYTES], rest[ID_BYTES:]


def leading_sha256(rest: bytes) -> bytes:
    return rest[:SHA256_BYTES]


def split_space(rest: bytes) -> tuple[bytes, bytes]:
    """The namespace's digest in an owner that is not a thread, and `rest` without that digest."""
    space, following = split_id(rest[1:])
    return space, rest[:1] + following


def upgraded(key: bytes) -> bytes:
    """Today's key for one in OLD_REPLY, OLD_TURN_ID or OLD_TURN_ARTIFACT."""
    table, rest = split_table(key)
    if table == OLD_REPLY:  # namespace, request id
        return _reply(*split_id(rest))
    stem, seq, segment = rest[: 2 * ID_BYTES], rest[2 * ID_BYTES : -ID_BYTES], trailing_id(rest)
    return (TURN_ID if table == OLD_TURN_ID else TURN_ARTIFACT) + stem + segment + seq


# The lengths of the prefixes under which each table is scanned. PostgreSQL's locks are named after
# these prefixes, so all the daemons on one database must agree on them.
_SCAN_PREFIX_BYTES = {
    ORDER: (17,),
    TERM: (34,),
    FORK: (17,),
    TURN: (17,),
    TURN_SUMMARY: (17,),
    HOLD: (17,),
    TURN_ID: (17, 33),
    TURN_ARTIFACT: (17, 33),
    INBOX: (17,),
    INBOX_ID: (17,),
    WAITER: (17,),
    ANNOTATIONS: (17,),
    ANNOTATION_TERM: (17, 33),
    STATE_MARK: (17,),
    SHARED_STATE: (34,),
    RECORD: (18, 34),
    ARTIFACT_USE: (33,),
    REFERENCE: (18, 34),
    REFERENCE_NAME: (18, 34),
    BLOB_USE: (33,),
    TOKEN_OWNER: (18, 34),
}


def scan_prefixes(key: bytes) -> list[bytes]:
    """The prefixes under which a scan may reach `key`, from the empty one to the longest."""
    table = key[:1]
    return [b"", table, *[key[:n] for n in _SCAN_PREFIX_BYTES.get(table, ()) if n <= len(key)]]
