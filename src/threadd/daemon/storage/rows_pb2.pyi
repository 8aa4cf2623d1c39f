from threadd.v1 import artifact_pb2 as _artifact_pb2
from threadd.v1 import event_pb2 as _event_pb2
from threadd.v1 import model_pb2 as _model_pb2
from threadd.v1 import token_pb2 as _token_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ThreadRow(_message.Message):
    __slots__ = ("info", "uid", "namespace", "tip", "tip_open", "root", "revision", "first_message_seq", "state", "marked_state", "dropped_keys", "lease", "fence", "touched", "expiry_timer", "loaded", "enqueued", "inbox_bytes", "edits", "redacted")
    class DroppedKeysEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    INFO_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    TIP_FIELD_NUMBER: _ClassVar[int]
    TIP_OPEN_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    FIRST_MESSAGE_SEQ_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    MARKED_STATE_FIELD_NUMBER: _ClassVar[int]
    DROPPED_KEYS_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TOUCHED_FIELD_NUMBER: _ClassVar[int]
    EXPIRY_TIMER_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    INBOX_BYTES_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    info: _model_pb2.Thread
    uid: bytes
    namespace: str
    tip: bytes
    tip_open: bool
    root: bytes
    revision: int
    first_message_seq: int
    state: bytes
    marked_state: bytes
    dropped_keys: _containers.ScalarMap[str, int]
    lease: LeaseRow
    fence: int
    touched: int
    expiry_timer: int
    loaded: int
    enqueued: int
    inbox_bytes: int
    edits: int
    redacted: int
    def __init__(self, info: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., uid: _Optional[bytes] = ..., namespace: _Optional[str] = ..., tip: _Optional[bytes] = ..., tip_open: bool = ..., root: _Optional[bytes] = ..., revision: _Optional[int] = ..., first_message_seq: _Optional[int] = ..., state: _Optional[bytes] = ..., marked_state: _Optional[bytes] = ..., dropped_keys: _Optional[_Mapping[str, int]] = ..., lease: _Optional[_Union[LeaseRow, _Mapping]] = ..., fence: _Optional[int] = ..., touched: _Optional[int] = ..., expiry_timer: _Optional[int] = ..., loaded: _Optional[int] = ..., enqueued: _Optional[int] = ..., inbox_bytes: _Optional[int] = ..., edits: _Optional[int] = ..., redacted: _Optional[int] = ...) -> None: ...

class LeaseRow(_message.Message):
    __slots__ = ("token", "holder", "expires", "ttl", "ticket", "accepted")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    token: str
    holder: str
    expires: int
    ttl: int
    ticket: bytes
    accepted: bool
    def __init__(self, token: _Optional[str] = ..., holder: _Optional[str] = ..., expires: _Optional[int] = ..., ttl: _Optional[int] = ..., ticket: _Optional[bytes] = ..., accepted: bool = ...) -> None: ...

class AnnotationsRow(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, str]
    def __init__(self, values: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SegmentRow(_message.Message):
    __slots__ = ("parent", "base", "depth", "skip", "skip_base", "skip_depth", "root", "writer", "namespace")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    SKIP_BASE_FIELD_NUMBER: _ClassVar[int]
    SKIP_DEPTH_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    parent: bytes
    base: int
    depth: int
    skip: bytes
    skip_base: int
    skip_depth: int
    root: bytes
    writer: bytes
    namespace: str
    def __init__(self, parent: _Optional[bytes] = ..., base: _Optional[int] = ..., depth: _Optional[int] = ..., skip: _Optional[bytes] = ..., skip_base: _Optional[int] = ..., skip_depth: _Optional[int] = ..., root: _Optional[bytes] = ..., writer: _Optional[bytes] = ..., namespace: _Optional[str] = ...) -> None: ...

class TurnRow(_message.Message):
    __slots__ = ("frame", "created_at", "messages", "is_event", "replaces_first", "replaces_last", "id_hash", "artifacts", "is_indexed_summary")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    IS_EVENT_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIRST_FIELD_NUMBER: _ClassVar[int]
    REPLACES_LAST_FIELD_NUMBER: _ClassVar[int]
    ID_HASH_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    IS_INDEXED_SUMMARY_FIELD_NUMBER: _ClassVar[int]
    frame: bytes
    created_at: bytes
    messages: int
    is_event: bool
    replaces_first: int
    replaces_last: int
    id_hash: bytes
    artifacts: _containers.RepeatedScalarFieldContainer[bytes]
    is_indexed_summary: bool
    def __init__(self, frame: _Optional[bytes] = ..., created_at: _Optional[bytes] = ..., messages: _Optional[int] = ..., is_event: bool = ..., replaces_first: _Optional[int] = ..., replaces_last: _Optional[int] = ..., id_hash: _Optional[bytes] = ..., artifacts: _Optional[_Iterable[bytes]] = ..., is_indexed_summary: bool = ...) -> None: ...

class TurnColumns(_message.Message):
    __slots__ = ("frames", "created_at", "replaces_last")
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    REPLACES_LAST_FIELD_NUMBER: _ClassVar[int]
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    created_at: _containers.RepeatedScalarFieldContainer[bytes]
    replaces_last: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, frames: _Optional[_Iterable[bytes]] = ..., created_at: _Optional[_Iterable[bytes]] = ..., replaces_last: _Optional[_Iterable[int]] = ...) -> None: ...

class SerializedTurns(_message.Message):
    __slots__ = ("turns",)
    TURNS_FIELD_NUMBER: _ClassVar[int]
    turns: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, turns: _Optional[_Iterable[bytes]] = ...) -> None: ...

class StateNode(_message.Message):
    __slots__ = ("children", "entries", "value")
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    children: _containers.RepeatedScalarFieldContainer[bytes]
    entries: _containers.RepeatedCompositeFieldContainer[StateEntry]
    value: str
    def __init__(self, children: _Optional[_Iterable[bytes]] = ..., entries: _Optional[_Iterable[_Union[StateEntry, _Mapping]]] = ..., value: _Optional[str] = ...) -> None: ...

class StateEntry(_message.Message):
    __slots__ = ("key", "value", "node")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: str
    node: bytes
    def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., node: _Optional[bytes] = ...) -> None: ...

class SharedStateRow(_message.Message):
    __slots__ = ("scope", "key", "value")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    key: str
    value: str
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class RecordRow(_message.Message):
    __slots__ = ("frame", "version", "ttl", "expires", "scope")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    frame: bytes
    version: int
    ttl: int
    expires: int
    scope: _model_pb2.Scope
    def __init__(self, frame: _Optional[bytes] = ..., version: _Optional[int] = ..., ttl: _Optional[int] = ..., expires: _Optional[int] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ...) -> None: ...

class ReferenceRow(_message.Message):
    __slots__ = ("artifact", "at", "scope")
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    artifact: _artifact_pb2.Artifact
    at: int
    scope: _model_pb2.Scope
    def __init__(self, artifact: _Optional[_Union[_artifact_pb2.Artifact, _Mapping]] = ..., at: _Optional[int] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ...) -> None: ...

class MintedRow(_message.Message):
    __slots__ = ("token", "maker")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    MAKER_FIELD_NUMBER: _ClassVar[int]
    token: _token_pb2.Token
    maker: bytes
    def __init__(self, token: _Optional[_Union[_token_pb2.Token, _Mapping]] = ..., maker: _Optional[bytes] = ...) -> None: ...

class AncestorRow(_message.Message):
    __slots__ = ("id", "lineage", "namespace")
    ID_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    id: str
    lineage: _model_pb2.Lineage
    namespace: str
    def __init__(self, id: _Optional[str] = ..., lineage: _Optional[_Union[_model_pb2.Lineage, _Mapping]] = ..., namespace: _Optional[str] = ...) -> None: ...

class ReplyRow(_message.Message):
    __slots__ = ("time", "request_digest", "type", "reply")
    TIME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_DIGEST_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    time: int
    request_digest: bytes
    type: str
    reply: bytes
    def __init__(self, time: _Optional[int] = ..., request_digest: _Optional[bytes] = ..., type: _Optional[str] = ..., reply: _Optional[bytes] = ...) -> None: ...

class WalRecord(_message.Message):
    __slots__ = ("keys", "values", "deleted_keys", "topics", "payloads", "trim_upto", "time")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    DELETED_KEYS_FIELD_NUMBER: _ClassVar[int]
    TOPICS_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    TRIM_UPTO_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    values: _containers.RepeatedScalarFieldContainer[bytes]
    deleted_keys: _containers.RepeatedScalarFieldContainer[bytes]
    topics: _containers.RepeatedScalarFieldContainer[bytes]
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    trim_upto: int
    time: int
    def __init__(self, keys: _Optional[_Iterable[bytes]] = ..., values: _Optional[_Iterable[bytes]] = ..., deleted_keys: _Optional[_Iterable[bytes]] = ..., topics: _Optional[_Iterable[bytes]] = ..., payloads: _Optional[_Iterable[bytes]] = ..., trim_upto: _Optional[int] = ..., time: _Optional[int] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("namespace", "time", "uid", "thread_id", "event", "segment", "freed", "has_reply", "last_enqueued", "rewritten", "user", "compaction")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    FREED_FIELD_NUMBER: _ClassVar[int]
    HAS_REPLY_FIELD_NUMBER: _ClassVar[int]
    LAST_ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    REWRITTEN_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    COMPACTION_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    time: int
    uid: bytes
    thread_id: str
    event: _event_pb2.Event
    segment: bytes
    freed: _model_pb2.Range
    has_reply: bool
    last_enqueued: int
    rewritten: bool
    user: bytes
    compaction: bytes
    def __init__(self, namespace: _Optional[str] = ..., time: _Optional[int] = ..., uid: _Optional[bytes] = ..., thread_id: _Optional[str] = ..., event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., segment: _Optional[bytes] = ..., freed: _Optional[_Union[_model_pb2.Range, _Mapping]] = ..., has_reply: bool = ..., last_enqueued: _Optional[int] = ..., rewritten: bool = ..., user: _Optional[bytes] = ..., compaction: _Optional[bytes] = ...) -> None: ...
