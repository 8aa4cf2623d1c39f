from google.protobuf import timestamp_pb2 as _timestamp_pb2
from threadd.v1 import admin_pb2 as _admin_pb2
from threadd.v1 import annotation_pb2 as _annotation_pb2
from threadd.v1 import archive_pb2 as _archive_pb2
from threadd.v1 import artifact_pb2 as _artifact_pb2
from threadd.v1 import error_pb2 as _error_pb2
from threadd.v1 import event_pb2 as _event_pb2
from threadd.v1 import fork_pb2 as _fork_pb2
from threadd.v1 import inbox_pb2 as _inbox_pb2
from threadd.v1 import model_pb2 as _model_pb2
from threadd.v1 import owner_pb2 as _owner_pb2
from threadd.v1 import recall_pb2 as _recall_pb2
from threadd.v1 import record_pb2 as _record_pb2
from threadd.v1 import redaction_pb2 as _redaction_pb2
from threadd.v1 import thread_pb2 as _thread_pb2
from threadd.v1 import token_pb2 as _token_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Sort(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SORT_UNSPECIFIED: _ClassVar[Sort]
    SORT_CREATED: _ClassVar[Sort]
    SORT_MESSAGE_COUNT: _ClassVar[Sort]
SORT_UNSPECIFIED: Sort
SORT_CREATED: Sort
SORT_MESSAGE_COUNT: Sort

class CreateRequest(_message.Message):
    __slots__ = ("request_id", "id", "fields", "state", "exist_ok", "created_at", "updated_at", "usage", "lineage")
    class StateEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    id: str
    fields: _model_pb2.ThreadFields
    state: _containers.ScalarMap[str, str]
    exist_ok: bool
    created_at: _timestamp_pb2.Timestamp
    updated_at: _timestamp_pb2.Timestamp
    usage: _model_pb2.Usage
    lineage: _model_pb2.Lineage
    def __init__(self, request_id: _Optional[str] = ..., id: _Optional[str] = ..., fields: _Optional[_Union[_model_pb2.ThreadFields, _Mapping]] = ..., state: _Optional[_Mapping[str, str]] = ..., exist_ok: bool = ..., created_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., updated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., usage: _Optional[_Union[_model_pb2.Usage, _Mapping]] = ..., lineage: _Optional[_Union[_model_pb2.Lineage, _Mapping]] = ...) -> None: ...

class CreateResponse(_message.Message):
    __slots__ = ("thread", "created")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    created: bool
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., created: bool = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("thread_id",)
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    def __init__(self, thread_id: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class GetByRequest(_message.Message):
    __slots__ = ("request_id", "key", "value", "create", "fields")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    key: str
    value: str
    create: bool
    fields: _model_pb2.ThreadFields
    def __init__(self, request_id: _Optional[str] = ..., key: _Optional[str] = ..., value: _Optional[str] = ..., create: bool = ..., fields: _Optional[_Union[_model_pb2.ThreadFields, _Mapping]] = ...) -> None: ...

class GetByResponse(_message.Message):
    __slots__ = ("thread", "created")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    created: bool
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., created: bool = ...) -> None: ...

class UpdateRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "fields", "remove_tags", "remove_metadata", "clear_ttl", "expected_version", "updated_at", "add_usage", "remove_usage", "lineage")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    REMOVE_TAGS_FIELD_NUMBER: _ClassVar[int]
    REMOVE_METADATA_FIELD_NUMBER: _ClassVar[int]
    CLEAR_TTL_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_VERSION_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    ADD_USAGE_FIELD_NUMBER: _ClassVar[int]
    REMOVE_USAGE_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    fields: _model_pb2.ThreadFields
    remove_tags: _containers.RepeatedScalarFieldContainer[str]
    remove_metadata: _containers.RepeatedScalarFieldContainer[str]
    clear_ttl: bool
    expected_version: int
    updated_at: _timestamp_pb2.Timestamp
    add_usage: _model_pb2.Usage
    remove_usage: _model_pb2.Usage
    lineage: _model_pb2.Lineage
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., fields: _Optional[_Union[_model_pb2.ThreadFields, _Mapping]] = ..., remove_tags: _Optional[_Iterable[str]] = ..., remove_metadata: _Optional[_Iterable[str]] = ..., clear_ttl: bool = ..., expected_version: _Optional[int] = ..., updated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., add_usage: _Optional[_Union[_model_pb2.Usage, _Mapping]] = ..., remove_usage: _Optional[_Union[_model_pb2.Usage, _Mapping]] = ..., lineage: _Optional[_Union[_model_pb2.Lineage, _Mapping]] = ...) -> None: ...

class UpdateResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "lease_token", "force")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    lease_token: str
    force: bool
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., lease_token: _Optional[str] = ..., force: bool = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("existed",)
    EXISTED_FIELD_NUMBER: _ClassVar[int]
    existed: bool
    def __init__(self, existed: bool = ...) -> None: ...

class EraseRequest(_message.Message):
    __slots__ = ("request_id", "user", "app")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    user: str
    app: str
    def __init__(self, request_id: _Optional[str] = ..., user: _Optional[str] = ..., app: _Optional[str] = ...) -> None: ...

class EraseResponse(_message.Message):
    __slots__ = ("threads", "state_keys", "artifacts", "records")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    STATE_KEYS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    threads: int
    state_keys: int
    artifacts: int
    records: int
    def __init__(self, threads: _Optional[int] = ..., state_keys: _Optional[int] = ..., artifacts: _Optional[int] = ..., records: _Optional[int] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("filter", "sort", "ascending", "limit", "offset", "resume_token", "with_total", "with_cwds", "with_facets")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    SORT_FIELD_NUMBER: _ClassVar[int]
    ASCENDING_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    WITH_TOTAL_FIELD_NUMBER: _ClassVar[int]
    WITH_CWDS_FIELD_NUMBER: _ClassVar[int]
    WITH_FACETS_FIELD_NUMBER: _ClassVar[int]
    filter: _model_pb2.Filter
    sort: Sort
    ascending: bool
    limit: int
    offset: int
    resume_token: str
    with_total: bool
    with_cwds: bool
    with_facets: bool
    def __init__(self, filter: _Optional[_Union[_model_pb2.Filter, _Mapping]] = ..., sort: _Optional[_Union[Sort, str]] = ..., ascending: bool = ..., limit: _Optional[int] = ..., offset: _Optional[int] = ..., resume_token: _Optional[str] = ..., with_total: bool = ..., with_cwds: bool = ..., with_facets: bool = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("threads", "resume_token", "total", "cwds", "damaged", "facets")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    CWDS_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    FACETS_FIELD_NUMBER: _ClassVar[int]
    threads: _containers.RepeatedCompositeFieldContainer[_model_pb2.Thread]
    resume_token: str
    total: int
    cwds: _containers.RepeatedScalarFieldContainer[str]
    damaged: int
    facets: _containers.RepeatedCompositeFieldContainer[Facet]
    def __init__(self, threads: _Optional[_Iterable[_Union[_model_pb2.Thread, _Mapping]]] = ..., resume_token: _Optional[str] = ..., total: _Optional[int] = ..., cwds: _Optional[_Iterable[str]] = ..., damaged: _Optional[int] = ..., facets: _Optional[_Iterable[_Union[Facet, _Mapping]]] = ...) -> None: ...

class Facet(_message.Message):
    __slots__ = ("field", "values", "incomplete")
    FIELD_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    field: str
    values: _containers.RepeatedScalarFieldContainer[str]
    incomplete: bool
    def __init__(self, field: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., incomplete: bool = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("query", "filter", "role", "thread_id", "limit", "turns_per_hit", "offset")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    TURNS_PER_HIT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    query: str
    filter: _model_pb2.Filter
    role: str
    thread_id: str
    limit: int
    turns_per_hit: int
    offset: int
    def __init__(self, query: _Optional[str] = ..., filter: _Optional[_Union[_model_pb2.Filter, _Mapping]] = ..., role: _Optional[str] = ..., thread_id: _Optional[str] = ..., limit: _Optional[int] = ..., turns_per_hit: _Optional[int] = ..., offset: _Optional[int] = ...) -> None: ...

class SearchResponse(_message.Message):
    __slots__ = ("hits",)
    HITS_FIELD_NUMBER: _ClassVar[int]
    hits: _containers.RepeatedCompositeFieldContainer[Hit]
    def __init__(self, hits: _Optional[_Iterable[_Union[Hit, _Mapping]]] = ...) -> None: ...

class Hit(_message.Message):
    __slots__ = ("thread", "rank", "score", "title", "summary", "turns")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    rank: int
    score: float
    title: _containers.RepeatedCompositeFieldContainer[Piece]
    summary: _containers.RepeatedCompositeFieldContainer[Piece]
    turns: _containers.RepeatedCompositeFieldContainer[TurnHit]
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., rank: _Optional[int] = ..., score: _Optional[float] = ..., title: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., summary: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., turns: _Optional[_Iterable[_Union[TurnHit, _Mapping]]] = ...) -> None: ...

class TurnHit(_message.Message):
    __slots__ = ("seq", "role", "snippet")
    SEQ_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    SNIPPET_FIELD_NUMBER: _ClassVar[int]
    seq: int
    role: str
    snippet: _containers.RepeatedCompositeFieldContainer[Piece]
    def __init__(self, seq: _Optional[int] = ..., role: _Optional[str] = ..., snippet: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("text", "matched")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    text: str
    matched: bool
    def __init__(self, text: _Optional[str] = ..., matched: bool = ...) -> None: ...

class WatchAllRequest(_message.Message):
    __slots__ = ("cursor", "view")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    view: _thread_pb2.View
    def __init__(self, cursor: _Optional[str] = ..., view: _Optional[_Union[_thread_pb2.View, str]] = ...) -> None: ...

class WatchAllResponse(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    cursor: str
    def __init__(self, events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("create", "get_by", "update", "delete", "erase", "append", "truncate", "lock", "renew", "unlock", "set_state", "create_fork", "release_artifact", "write_records", "enqueue", "accept", "annotate")
    CREATE_FIELD_NUMBER: _ClassVar[int]
    GET_BY_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    ERASE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    LOCK_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    UNLOCK_FIELD_NUMBER: _ClassVar[int]
    SET_STATE_FIELD_NUMBER: _ClassVar[int]
    CREATE_FORK_FIELD_NUMBER: _ClassVar[int]
    RELEASE_ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    WRITE_RECORDS_FIELD_NUMBER: _ClassVar[int]
    ENQUEUE_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    ANNOTATE_FIELD_NUMBER: _ClassVar[int]
    create: CreateRequest
    get_by: GetByRequest
    update: UpdateRequest
    delete: DeleteRequest
    erase: EraseRequest
    append: _thread_pb2.AppendRequest
    truncate: _thread_pb2.TruncateRequest
    lock: _thread_pb2.LockRequest
    renew: _thread_pb2.RenewRequest
    unlock: _thread_pb2.UnlockRequest
    set_state: _thread_pb2.SetStateRequest
    create_fork: _fork_pb2.CreateForkRequest
    release_artifact: _artifact_pb2.ReleaseArtifactRequest
    write_records: _record_pb2.WriteRecordsRequest
    enqueue: _inbox_pb2.EnqueueRequest
    accept: _inbox_pb2.AcceptRequest
    annotate: _annotation_pb2.AnnotateRequest
    def __init__(self, create: _Optional[_Union[CreateRequest, _Mapping]] = ..., get_by: _Optional[_Union[GetByRequest, _Mapping]] = ..., update: _Optional[_Union[UpdateRequest, _Mapping]] = ..., delete: _Optional[_Union[DeleteRequest, _Mapping]] = ..., erase: _Optional[_Union[EraseRequest, _Mapping]] = ..., append: _Optional[_Union[_thread_pb2.AppendRequest, _Mapping]] = ..., truncate: _Optional[_Union[_thread_pb2.TruncateRequest, _Mapping]] = ..., lock: _Optional[_Union[_thread_pb2.LockRequest, _Mapping]] = ..., renew: _Optional[_Union[_thread_pb2.RenewRequest, _Mapping]] = ..., unlock: _Optional[_Union[_thread_pb2.UnlockRequest, _Mapping]] = ..., set_state: _Optional[_Union[_thread_pb2.SetStateRequest, _Mapping]] = ..., create_fork: _Optional[_Union[_fork_pb2.CreateForkRequest, _Mapping]] = ..., release_artifact: _Optional[_Union[_artifact_pb2.ReleaseArtifactRequest, _Mapping]] = ..., write_records: _Optional[_Union[_record_pb2.WriteRecordsRequest, _Mapping]] = ..., enqueue: _Optional[_Union[_inbox_pb2.EnqueueRequest, _Mapping]] = ..., accept: _Optional[_Union[_inbox_pb2.AcceptRequest, _Mapping]] = ..., annotate: _Optional[_Union[_annotation_pb2.AnnotateRequest, _Mapping]] = ...) -> None: ...

class WriteResult(_message.Message):
    __slots__ = ("create", "get_by", "update", "delete", "erase", "append", "truncate", "lock", "renew", "unlock", "set_state", "create_fork", "release_artifact", "write_records", "enqueue", "accept", "annotate", "error")
    CREATE_FIELD_NUMBER: _ClassVar[int]
    GET_BY_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    ERASE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    LOCK_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    UNLOCK_FIELD_NUMBER: _ClassVar[int]
    SET_STATE_FIELD_NUMBER: _ClassVar[int]
    CREATE_FORK_FIELD_NUMBER: _ClassVar[int]
    RELEASE_ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    WRITE_RECORDS_FIELD_NUMBER: _ClassVar[int]
    ENQUEUE_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    ANNOTATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    create: CreateResponse
    get_by: GetByResponse
    update: UpdateResponse
    delete: DeleteResponse
    erase: EraseResponse
    append: _thread_pb2.AppendResponse
    truncate: _thread_pb2.TruncateResponse
    lock: _thread_pb2.LockResponse
    renew: _thread_pb2.RenewResponse
    unlock: _thread_pb2.UnlockResponse
    set_state: _thread_pb2.SetStateResponse
    create_fork: _fork_pb2.CreateForkResponse
    release_artifact: _artifact_pb2.ReleaseArtifactResponse
    write_records: _record_pb2.WriteRecordsResponse
    enqueue: _inbox_pb2.EnqueueResponse
    accept: _inbox_pb2.AcceptResponse
    annotate: _annotation_pb2.AnnotateResponse
    error: _error_pb2.Error
    def __init__(self, create: _Optional[_Union[CreateResponse, _Mapping]] = ..., get_by: _Optional[_Union[GetByResponse, _Mapping]] = ..., update: _Optional[_Union[UpdateResponse, _Mapping]] = ..., delete: _Optional[_Union[DeleteResponse, _Mapping]] = ..., erase: _Optional[_Union[EraseResponse, _Mapping]] = ..., append: _Optional[_Union[_thread_pb2.AppendResponse, _Mapping]] = ..., truncate: _Optional[_Union[_thread_pb2.TruncateResponse, _Mapping]] = ..., lock: _Optional[_Union[_thread_pb2.LockResponse, _Mapping]] = ..., renew: _Optional[_Union[_thread_pb2.RenewResponse, _Mapping]] = ..., unlock: _Optional[_Union[_thread_pb2.UnlockResponse, _Mapping]] = ..., set_state: _Optional[_Union[_thread_pb2.SetStateResponse, _Mapping]] = ..., create_fork: _Optional[_Union[_fork_pb2.CreateForkResponse, _Mapping]] = ..., release_artifact: _Optional[_Union[_artifact_pb2.ReleaseArtifactResponse, _Mapping]] = ..., write_records: _Optional[_Union[_record_pb2.WriteRecordsResponse, _Mapping]] = ..., enqueue: _Optional[_Union[_inbox_pb2.EnqueueResponse, _Mapping]] = ..., accept: _Optional[_Union[_inbox_pb2.AcceptResponse, _Mapping]] = ..., annotate: _Optional[_Union[_annotation_pb2.AnnotateResponse, _Mapping]] = ..., error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ...) -> None: ...

class BatchRequest(_message.Message):
    __slots__ = ("writes", "atomic", "traces")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    ATOMIC_FIELD_NUMBER: _ClassVar[int]
    TRACES_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    atomic: bool
    traces: _containers.RepeatedCompositeFieldContainer[TraceContext]
    def __init__(self, writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., atomic: bool = ..., traces: _Optional[_Iterable[_Union[TraceContext, _Mapping]]] = ...) -> None: ...

class TraceContext(_message.Message):
    __slots__ = ("traceparent", "tracestate")
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    TRACESTATE_FIELD_NUMBER: _ClassVar[int]
    traceparent: str
    tracestate: str
    def __init__(self, traceparent: _Optional[str] = ..., tracestate: _Optional[str] = ...) -> None: ...

class BatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[WriteResult]
    def __init__(self, results: _Optional[_Iterable[_Union[WriteResult, _Mapping]]] = ...) -> None: ...

class UsageRequest(_message.Message):
    __slots__ = ("filter", "spent_after", "spent_before", "with_unpriced")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    SPENT_AFTER_FIELD_NUMBER: _ClassVar[int]
    SPENT_BEFORE_FIELD_NUMBER: _ClassVar[int]
    WITH_UNPRICED_FIELD_NUMBER: _ClassVar[int]
    filter: _model_pb2.Filter
    spent_after: _timestamp_pb2.Timestamp
    spent_before: _timestamp_pb2.Timestamp
    with_unpriced: bool
    def __init__(self, filter: _Optional[_Union[_model_pb2.Filter, _Mapping]] = ..., spent_after: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., spent_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., with_unpriced: bool = ...) -> None: ...

class UsageResponse(_message.Message):
    __slots__ = ("spendings", "damaged")
    SPENDINGS_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    spendings: _containers.RepeatedCompositeFieldContainer[Spending]
    damaged: int
    def __init__(self, spendings: _Optional[_Iterable[_Union[Spending, _Mapping]]] = ..., damaged: _Optional[int] = ...) -> None: ...

class Spending(_message.Message):
    __slots__ = ("thread_id", "cwd", "model", "time", "usage", "provider", "unpriced")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    UNPRICED_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    cwd: str
    model: str
    time: _timestamp_pb2.Timestamp
    usage: _model_pb2.Usage
    provider: str
    unpriced: _containers.RepeatedCompositeFieldContainer[Unpriced]
    def __init__(self, thread_id: _Optional[str] = ..., cwd: _Optional[str] = ..., model: _Optional[str] = ..., time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., usage: _Optional[_Union[_model_pb2.Usage, _Mapping]] = ..., provider: _Optional[str] = ..., unpriced: _Optional[_Iterable[_Union[Unpriced, _Mapping]]] = ...) -> None: ...

class Unpriced(_message.Message):
    __slots__ = ("usage", "prompt_tokens", "cache_write_1h_tokens")
    USAGE_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_1H_TOKENS_FIELD_NUMBER: _ClassVar[int]
    usage: _model_pb2.Usage
    prompt_tokens: int
    cache_write_1h_tokens: int
    def __init__(self, usage: _Optional[_Union[_model_pb2.Usage, _Mapping]] = ..., prompt_tokens: _Optional[int] = ..., cache_write_1h_tokens: _Optional[int] = ...) -> None: ...

class StatsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatsResponse(_message.Message):
    __slots__ = ("version", "format_version", "pid", "started_at", "store", "threads", "turns", "disk_bytes", "freeing", "listen", "warnings", "semantic", "http")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    FREEING_FIELD_NUMBER: _ClassVar[int]
    LISTEN_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    SEMANTIC_FIELD_NUMBER: _ClassVar[int]
    HTTP_FIELD_NUMBER: _ClassVar[int]
    version: str
    format_version: int
    pid: int
    started_at: _timestamp_pb2.Timestamp
    store: str
    threads: int
    turns: int
    disk_bytes: int
    freeing: bool
    listen: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    semantic: _recall_pb2.SemanticStatus
    http: str
    def __init__(self, version: _Optional[str] = ..., format_version: _Optional[int] = ..., pid: _Optional[int] = ..., started_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., store: _Optional[str] = ..., threads: _Optional[int] = ..., turns: _Optional[int] = ..., disk_bytes: _Optional[int] = ..., freeing: bool = ..., listen: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., semantic: _Optional[_Union[_recall_pb2.SemanticStatus, _Mapping]] = ..., http: _Optional[str] = ...) -> None: ...

class PingRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PingResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: str
    def __init__(self, version: _Optional[str] = ...) -> None: ...
