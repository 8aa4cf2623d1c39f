from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from threadd.v1 import annotation_pb2 as _annotation_pb2
from threadd.v1 import event_pb2 as _event_pb2
from threadd.v1 import inbox_pb2 as _inbox_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class View(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VIEW_UNSPECIFIED: _ClassVar[View]
    VIEW_PARTS: _ClassVar[View]
    VIEW_NATIVE: _ClassVar[View]
VIEW_UNSPECIFIED: View
VIEW_PARTS: View
VIEW_NATIVE: View

class AppendRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "turns", "expected_head", "lease_token", "keep", "keep_id", "rewind_state", "skip_reused_ids", "updated_at")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_HEAD_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    KEEP_ID_FIELD_NUMBER: _ClassVar[int]
    REWIND_STATE_FIELD_NUMBER: _ClassVar[int]
    SKIP_REUSED_IDS_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    expected_head: str
    lease_token: str
    keep: int
    keep_id: str
    rewind_state: bool
    skip_reused_ids: bool
    updated_at: _timestamp_pb2.Timestamp
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., expected_head: _Optional[str] = ..., lease_token: _Optional[str] = ..., keep: _Optional[int] = ..., keep_id: _Optional[str] = ..., rewind_state: bool = ..., skip_reused_ids: bool = ..., updated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class AppendResponse(_message.Message):
    __slots__ = ("seqs", "added", "turn_count", "head", "version")
    SEQS_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    TURN_COUNT_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    seqs: _containers.RepeatedScalarFieldContainer[int]
    added: int
    turn_count: int
    head: str
    version: int
    def __init__(self, seqs: _Optional[_Iterable[int]] = ..., added: _Optional[int] = ..., turn_count: _Optional[int] = ..., head: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("thread_id", "range", "last", "view", "resume_token")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    range: _model_pb2.Range
    last: int
    view: View
    resume_token: str
    def __init__(self, thread_id: _Optional[str] = ..., range: _Optional[_Union[_model_pb2.Range, _Mapping]] = ..., last: _Optional[int] = ..., view: _Optional[_Union[View, str]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ("turns", "head", "turn_count", "cursor", "resume_token", "validator")
    TURNS_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    TURN_COUNT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    VALIDATOR_FIELD_NUMBER: _ClassVar[int]
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    head: str
    turn_count: int
    cursor: str
    resume_token: str
    validator: str
    def __init__(self, turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., head: _Optional[str] = ..., turn_count: _Optional[int] = ..., cursor: _Optional[str] = ..., resume_token: _Optional[str] = ..., validator: _Optional[str] = ...) -> None: ...

class ReadNewRequest(_message.Message):
    __slots__ = ("thread_id", "validator", "view")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    VALIDATOR_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    validator: str
    view: View
    def __init__(self, thread_id: _Optional[str] = ..., validator: _Optional[str] = ..., view: _Optional[_Union[View, str]] = ...) -> None: ...

class ReadNewResponse(_message.Message):
    __slots__ = ("page",)
    PAGE_FIELD_NUMBER: _ClassVar[int]
    page: ReadResponse
    def __init__(self, page: _Optional[_Union[ReadResponse, _Mapping]] = ...) -> None: ...

class TruncateRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "keep", "keep_id", "pop", "rewind_state", "return_removed", "expected_head", "lease_token")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    KEEP_ID_FIELD_NUMBER: _ClassVar[int]
    POP_FIELD_NUMBER: _ClassVar[int]
    REWIND_STATE_FIELD_NUMBER: _ClassVar[int]
    RETURN_REMOVED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_HEAD_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    keep: int
    keep_id: str
    pop: int
    rewind_state: bool
    return_removed: bool
    expected_head: str
    lease_token: str
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., keep: _Optional[int] = ..., keep_id: _Optional[str] = ..., pop: _Optional[int] = ..., rewind_state: bool = ..., return_removed: bool = ..., expected_head: _Optional[str] = ..., lease_token: _Optional[str] = ...) -> None: ...

class TruncateResponse(_message.Message):
    __slots__ = ("removed_count", "removed", "turn_count", "head", "version")
    REMOVED_COUNT_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    TURN_COUNT_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    removed_count: int
    removed: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    turn_count: int
    head: str
    version: int
    def __init__(self, removed_count: _Optional[int] = ..., removed: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., turn_count: _Optional[int] = ..., head: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class ContextRequest(_message.Message):
    __slots__ = ("thread_id", "format", "max_tokens", "max_turns", "stable", "cache", "end_with_user", "at", "at_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    MAX_TURNS_FIELD_NUMBER: _ClassVar[int]
    STABLE_FIELD_NUMBER: _ClassVar[int]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    END_WITH_USER_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    AT_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    format: str
    max_tokens: int
    max_turns: int
    stable: bool
    cache: str
    end_with_user: bool
    at: int
    at_id: str
    def __init__(self, thread_id: _Optional[str] = ..., format: _Optional[str] = ..., max_tokens: _Optional[int] = ..., max_turns: _Optional[int] = ..., stable: bool = ..., cache: _Optional[str] = ..., end_with_user: bool = ..., at: _Optional[int] = ..., at_id: _Optional[str] = ...) -> None: ...

class ContextResponse(_message.Message):
    __slots__ = ("request", "estimated_tokens", "omitted", "replaced", "repairs", "head", "over_budget", "ends_with_assistant", "window")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    REPLACED_FIELD_NUMBER: _ClassVar[int]
    REPAIRS_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    OVER_BUDGET_FIELD_NUMBER: _ClassVar[int]
    ENDS_WITH_ASSISTANT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    request: str
    estimated_tokens: int
    omitted: _containers.RepeatedCompositeFieldContainer[_model_pb2.Range]
    replaced: _containers.RepeatedCompositeFieldContainer[_model_pb2.Range]
    repairs: _containers.RepeatedCompositeFieldContainer[Repair]
    head: str
    over_budget: bool
    ends_with_assistant: bool
    window: str
    def __init__(self, request: _Optional[str] = ..., estimated_tokens: _Optional[int] = ..., omitted: _Optional[_Iterable[_Union[_model_pb2.Range, _Mapping]]] = ..., replaced: _Optional[_Iterable[_Union[_model_pb2.Range, _Mapping]]] = ..., repairs: _Optional[_Iterable[_Union[Repair, _Mapping]]] = ..., head: _Optional[str] = ..., over_budget: bool = ..., ends_with_assistant: bool = ..., window: _Optional[str] = ...) -> None: ...

class Repair(_message.Message):
    __slots__ = ("seq", "kind", "detail")
    SEQ_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    seq: int
    kind: str
    detail: str
    def __init__(self, seq: _Optional[int] = ..., kind: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ("token", "holder", "expires_at", "ttl", "fence")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    token: str
    holder: str
    expires_at: _timestamp_pb2.Timestamp
    ttl: _duration_pb2.Duration
    fence: int
    def __init__(self, token: _Optional[str] = ..., holder: _Optional[str] = ..., expires_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., fence: _Optional[int] = ...) -> None: ...

class LockRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "holder", "ttl", "preempt")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    PREEMPT_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    holder: str
    ttl: _duration_pb2.Duration
    preempt: bool
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., holder: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., preempt: bool = ...) -> None: ...

class LockResponse(_message.Message):
    __slots__ = ("lease",)
    LEASE_FIELD_NUMBER: _ClassVar[int]
    lease: Lease
    def __init__(self, lease: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class WaitForLeaseRequest(_message.Message):
    __slots__ = ("thread_id", "holder", "ttl", "resume_token", "timeout")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    holder: str
    ttl: _duration_pb2.Duration
    resume_token: str
    timeout: _duration_pb2.Duration
    def __init__(self, thread_id: _Optional[str] = ..., holder: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., resume_token: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class WaitForLeaseResponse(_message.Message):
    __slots__ = ("resume_token", "lease")
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    resume_token: str
    lease: Lease
    def __init__(self, resume_token: _Optional[str] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "lease_token")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    lease_token: str
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., lease_token: _Optional[str] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ("lease",)
    LEASE_FIELD_NUMBER: _ClassVar[int]
    lease: Lease
    def __init__(self, lease: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class UnlockRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "lease_token", "failed")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    lease_token: str
    failed: bool
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., lease_token: _Optional[str] = ..., failed: bool = ...) -> None: ...

class UnlockResponse(_message.Message):
    __slots__ = ("released",)
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    released: bool
    def __init__(self, released: bool = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("thread_id", "cursor", "view")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    cursor: str
    view: View
    def __init__(self, thread_id: _Optional[str] = ..., cursor: _Optional[str] = ..., view: _Optional[_Union[View, str]] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    cursor: str
    def __init__(self, events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class PublishRequest(_message.Message):
    __slots__ = ("thread_id", "draft_id", "author", "offset", "deltas", "lease_token", "abandon")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    DRAFT_ID_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DELTAS_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ABANDON_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    draft_id: str
    author: str
    offset: int
    deltas: _containers.RepeatedCompositeFieldContainer[_event_pb2.Delta]
    lease_token: str
    abandon: bool
    def __init__(self, thread_id: _Optional[str] = ..., draft_id: _Optional[str] = ..., author: _Optional[str] = ..., offset: _Optional[int] = ..., deltas: _Optional[_Iterable[_Union[_event_pb2.Delta, _Mapping]]] = ..., lease_token: _Optional[str] = ..., abandon: bool = ...) -> None: ...

class PublishResponse(_message.Message):
    __slots__ = ("timeout",)
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    timeout: _duration_pb2.Duration
    def __init__(self, timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class GetStateRequest(_message.Message):
    __slots__ = ("scope", "keys")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., keys: _Optional[_Iterable[str]] = ...) -> None: ...

class GetStateResponse(_message.Message):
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

class SetStateRequest(_message.Message):
    __slots__ = ("request_id", "scope", "values", "delete_keys", "expected")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ExpectedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    DELETE_KEYS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    scope: _model_pb2.Scope
    values: _containers.ScalarMap[str, str]
    delete_keys: _containers.RepeatedScalarFieldContainer[str]
    expected: _containers.ScalarMap[str, str]
    def __init__(self, request_id: _Optional[str] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., values: _Optional[_Mapping[str, str]] = ..., delete_keys: _Optional[_Iterable[str]] = ..., expected: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SetStateResponse(_message.Message):
    __slots__ = ("changed_keys",)
    CHANGED_KEYS_FIELD_NUMBER: _ClassVar[int]
    changed_keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, changed_keys: _Optional[_Iterable[str]] = ...) -> None: ...

class RenderRequest(_message.Message):
    __slots__ = ("scope", "template")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    template: str
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., template: _Optional[str] = ...) -> None: ...

class RenderResponse(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...
