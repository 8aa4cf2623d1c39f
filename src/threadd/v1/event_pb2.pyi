from google.protobuf import timestamp_pb2 as _timestamp_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Event(_message.Message):
    __slots__ = ("cursor", "time", "thread_id", "thread_uid", "created", "updated", "appended", "truncated", "state_changed", "lease_changed", "forked", "deleted", "draft_grew", "draft_ended", "enqueued", "annotated", "redacted")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_UID_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    APPENDED_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    STATE_CHANGED_FIELD_NUMBER: _ClassVar[int]
    LEASE_CHANGED_FIELD_NUMBER: _ClassVar[int]
    FORKED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    DRAFT_GREW_FIELD_NUMBER: _ClassVar[int]
    DRAFT_ENDED_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    ANNOTATED_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    time: _timestamp_pb2.Timestamp
    thread_id: str
    thread_uid: str
    created: Created
    updated: Updated
    appended: Appended
    truncated: Truncated
    state_changed: StateChanged
    lease_changed: LeaseChanged
    forked: Forked
    deleted: Deleted
    draft_grew: DraftGrew
    draft_ended: DraftEnded
    enqueued: Enqueued
    annotated: Annotated
    redacted: Redacted
    def __init__(self, cursor: _Optional[str] = ..., time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., thread_id: _Optional[str] = ..., thread_uid: _Optional[str] = ..., created: _Optional[_Union[Created, _Mapping]] = ..., updated: _Optional[_Union[Updated, _Mapping]] = ..., appended: _Optional[_Union[Appended, _Mapping]] = ..., truncated: _Optional[_Union[Truncated, _Mapping]] = ..., state_changed: _Optional[_Union[StateChanged, _Mapping]] = ..., lease_changed: _Optional[_Union[LeaseChanged, _Mapping]] = ..., forked: _Optional[_Union[Forked, _Mapping]] = ..., deleted: _Optional[_Union[Deleted, _Mapping]] = ..., draft_grew: _Optional[_Union[DraftGrew, _Mapping]] = ..., draft_ended: _Optional[_Union[DraftEnded, _Mapping]] = ..., enqueued: _Optional[_Union[Enqueued, _Mapping]] = ..., annotated: _Optional[_Union[Annotated, _Mapping]] = ..., redacted: _Optional[_Union[Redacted, _Mapping]] = ...) -> None: ...

class Created(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class Updated(_message.Message):
    __slots__ = ("fields", "thread")
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedScalarFieldContainer[str]
    thread: _model_pb2.Thread
    def __init__(self, fields: _Optional[_Iterable[str]] = ..., thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class Appended(_message.Message):
    __slots__ = ("range", "turns", "removed", "accepted")
    RANGE_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    range: _model_pb2.Range
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    removed: bool
    accepted: bool
    def __init__(self, range: _Optional[_Union[_model_pb2.Range, _Mapping]] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., removed: bool = ..., accepted: bool = ...) -> None: ...

class Enqueued(_message.Message):
    __slots__ = ("count", "turns")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    count: int
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    def __init__(self, count: _Optional[int] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ...) -> None: ...

class Annotated(_message.Message):
    __slots__ = ("seq", "names", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SEQ_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    seq: int
    names: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.ScalarMap[str, str]
    def __init__(self, seq: _Optional[int] = ..., names: _Optional[_Iterable[str]] = ..., values: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Redacted(_message.Message):
    __slots__ = ("seqs",)
    SEQS_FIELD_NUMBER: _ClassVar[int]
    seqs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, seqs: _Optional[_Iterable[int]] = ...) -> None: ...

class Truncated(_message.Message):
    __slots__ = ("range",)
    RANGE_FIELD_NUMBER: _ClassVar[int]
    range: _model_pb2.Range
    def __init__(self, range: _Optional[_Union[_model_pb2.Range, _Mapping]] = ...) -> None: ...

class StateChanged(_message.Message):
    __slots__ = ("scope", "keys", "values", "incomplete")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    keys: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.ScalarMap[str, str]
    incomplete: bool
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., keys: _Optional[_Iterable[str]] = ..., values: _Optional[_Mapping[str, str]] = ..., incomplete: bool = ...) -> None: ...

class LeaseChanged(_message.Message):
    __slots__ = ("change", "holder", "fence")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    change: str
    holder: str
    fence: int
    def __init__(self, change: _Optional[str] = ..., holder: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class Forked(_message.Message):
    __slots__ = ("fork_id", "at")
    FORK_ID_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    fork_id: str
    at: int
    def __init__(self, fork_id: _Optional[str] = ..., at: _Optional[int] = ...) -> None: ...

class Deleted(_message.Message):
    __slots__ = ("expired",)
    EXPIRED_FIELD_NUMBER: _ClassVar[int]
    expired: bool
    def __init__(self, expired: bool = ...) -> None: ...

class Delta(_message.Message):
    __slots__ = ("text", "reasoning", "tool_call", "data")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    text: str
    reasoning: str
    tool_call: _model_pb2.ToolCall
    data: _model_pb2.Data
    def __init__(self, text: _Optional[str] = ..., reasoning: _Optional[str] = ..., tool_call: _Optional[_Union[_model_pb2.ToolCall, _Mapping]] = ..., data: _Optional[_Union[_model_pb2.Data, _Mapping]] = ...) -> None: ...

class DraftGrew(_message.Message):
    __slots__ = ("draft_id", "author", "offset", "deltas", "gap")
    DRAFT_ID_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DELTAS_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    draft_id: str
    author: str
    offset: int
    deltas: _containers.RepeatedCompositeFieldContainer[Delta]
    gap: bool
    def __init__(self, draft_id: _Optional[str] = ..., author: _Optional[str] = ..., offset: _Optional[int] = ..., deltas: _Optional[_Iterable[_Union[Delta, _Mapping]]] = ..., gap: bool = ...) -> None: ...

class DraftEnded(_message.Message):
    __slots__ = ("draft_id", "cause")
    DRAFT_ID_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    draft_id: str
    cause: str
    def __init__(self, draft_id: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...
