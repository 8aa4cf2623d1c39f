from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Thread(_message.Message):
    __slots__ = ("id", "uid", "fingerprint", "title", "title_generated", "summary", "cwd", "provider", "model", "app", "user", "tags", "metadata", "archived", "ttl", "created_at", "updated_at", "last_turn_at", "turn_count", "message_count", "first_message", "usage", "is_running", "lineage", "version", "head", "inbox_count", "unanswered", "waiting", "redacted_up_to")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TITLE_GENERATED_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_TURN_AT_FIELD_NUMBER: _ClassVar[int]
    TURN_COUNT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_COUNT_FIELD_NUMBER: _ClassVar[int]
    FIRST_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    IS_RUNNING_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    INBOX_COUNT_FIELD_NUMBER: _ClassVar[int]
    UNANSWERED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    REDACTED_UP_TO_FIELD_NUMBER: _ClassVar[int]
    id: str
    uid: str
    fingerprint: str
    title: str
    title_generated: bool
    summary: str
    cwd: str
    provider: str
    model: str
    app: str
    user: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    metadata: _containers.ScalarMap[str, str]
    archived: bool
    ttl: _duration_pb2.Duration
    created_at: _timestamp_pb2.Timestamp
    updated_at: _timestamp_pb2.Timestamp
    last_turn_at: _timestamp_pb2.Timestamp
    turn_count: int
    message_count: int
    first_message: str
    usage: Usage
    is_running: bool
    lineage: Lineage
    version: int
    head: str
    inbox_count: int
    unanswered: bool
    waiting: bool
    redacted_up_to: int
    def __init__(self, id: _Optional[str] = ..., uid: _Optional[str] = ..., fingerprint: _Optional[str] = ..., title: _Optional[str] = ..., title_generated: bool = ..., summary: _Optional[str] = ..., cwd: _Optional[str] = ..., provider: _Optional[str] = ..., model: _Optional[str] = ..., app: _Optional[str] = ..., user: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., metadata: _Optional[_Mapping[str, str]] = ..., archived: bool = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., created_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., updated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., last_turn_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., turn_count: _Optional[int] = ..., message_count: _Optional[int] = ..., first_message: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., is_running: bool = ..., lineage: _Optional[_Union[Lineage, _Mapping]] = ..., version: _Optional[int] = ..., head: _Optional[str] = ..., inbox_count: _Optional[int] = ..., unanswered: bool = ..., waiting: bool = ..., redacted_up_to: _Optional[int] = ...) -> None: ...

class ThreadFields(_message.Message):
    __slots__ = ("title", "summary", "cwd", "provider", "model", "app", "user", "tags", "metadata", "archived", "ttl")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TITLE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    title: str
    summary: str
    cwd: str
    provider: str
    model: str
    app: str
    user: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    metadata: _containers.ScalarMap[str, str]
    archived: bool
    ttl: _duration_pb2.Duration
    def __init__(self, title: _Optional[str] = ..., summary: _Optional[str] = ..., cwd: _Optional[str] = ..., provider: _Optional[str] = ..., model: _Optional[str] = ..., app: _Optional[str] = ..., user: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., metadata: _Optional[_Mapping[str, str]] = ..., archived: bool = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Lineage(_message.Message):
    __slots__ = ("source_id", "source_uid", "root_id", "root_uid", "depth", "at", "mode", "initiator")
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_UID_FIELD_NUMBER: _ClassVar[int]
    ROOT_ID_FIELD_NUMBER: _ClassVar[int]
    ROOT_UID_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    INITIATOR_FIELD_NUMBER: _ClassVar[int]
    source_id: str
    source_uid: str
    root_id: str
    root_uid: str
    depth: int
    at: int
    mode: str
    initiator: Initiator
    def __init__(self, source_id: _Optional[str] = ..., source_uid: _Optional[str] = ..., root_id: _Optional[str] = ..., root_uid: _Optional[str] = ..., depth: _Optional[int] = ..., at: _Optional[int] = ..., mode: _Optional[str] = ..., initiator: _Optional[_Union[Initiator, _Mapping]] = ...) -> None: ...

class Initiator(_message.Message):
    __slots__ = ("type", "extension_id", "tool_name")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    type: str
    extension_id: str
    tool_name: str
    def __init__(self, type: _Optional[str] = ..., extension_id: _Optional[str] = ..., tool_name: _Optional[str] = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("seq", "id", "role", "parts", "author", "model", "provider", "temperature", "processing_ms", "usage", "metadata", "state_delta", "created_at", "replaces", "native", "injected", "annotations", "redacted")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class StateDeltaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SEQ_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    PROCESSING_MS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    STATE_DELTA_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    NATIVE_FIELD_NUMBER: _ClassVar[int]
    INJECTED_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    seq: int
    id: str
    role: str
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    author: str
    model: str
    provider: str
    temperature: float
    processing_ms: int
    usage: Usage
    metadata: _containers.ScalarMap[str, str]
    state_delta: _containers.ScalarMap[str, str]
    created_at: _timestamp_pb2.Timestamp
    replaces: Range
    native: Native
    injected: bool
    annotations: _containers.ScalarMap[str, str]
    redacted: bool
    def __init__(self, seq: _Optional[int] = ..., id: _Optional[str] = ..., role: _Optional[str] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., author: _Optional[str] = ..., model: _Optional[str] = ..., provider: _Optional[str] = ..., temperature: _Optional[float] = ..., processing_ms: _Optional[int] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., metadata: _Optional[_Mapping[str, str]] = ..., state_delta: _Optional[_Mapping[str, str]] = ..., created_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., replaces: _Optional[_Union[Range, _Mapping]] = ..., native: _Optional[_Union[Native, _Mapping]] = ..., injected: bool = ..., annotations: _Optional[_Mapping[str, str]] = ..., redacted: bool = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("first", "last", "first_id", "last_id")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    FIRST_ID_FIELD_NUMBER: _ClassVar[int]
    LAST_ID_FIELD_NUMBER: _ClassVar[int]
    first: int
    last: int
    first_id: str
    last_id: str
    def __init__(self, first: _Optional[int] = ..., last: _Optional[int] = ..., first_id: _Optional[str] = ..., last_id: _Optional[str] = ...) -> None: ...

class Native(_message.Message):
    __slots__ = ("format", "data")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    format: str
    data: bytes
    def __init__(self, format: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("text", "reasoning", "tool_call", "tool_result", "image", "file", "data")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    text: str
    reasoning: Reasoning
    tool_call: ToolCall
    tool_result: ToolResult
    image: Media
    file: Media
    data: Data
    def __init__(self, text: _Optional[str] = ..., reasoning: _Optional[_Union[Reasoning, _Mapping]] = ..., tool_call: _Optional[_Union[ToolCall, _Mapping]] = ..., tool_result: _Optional[_Union[ToolResult, _Mapping]] = ..., image: _Optional[_Union[Media, _Mapping]] = ..., file: _Optional[_Union[Media, _Mapping]] = ..., data: _Optional[_Union[Data, _Mapping]] = ...) -> None: ...

class Reasoning(_message.Message):
    __slots__ = ("text", "signature", "signature_format")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    text: str
    signature: str
    signature_format: str
    def __init__(self, text: _Optional[str] = ..., signature: _Optional[str] = ..., signature_format: _Optional[str] = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "name", "arguments")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    arguments: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class ToolResult(_message.Message):
    __slots__ = ("call_id", "name", "text", "media", "is_error", "structured", "is_running")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    STRUCTURED_FIELD_NUMBER: _ClassVar[int]
    IS_RUNNING_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    name: str
    text: str
    media: _containers.RepeatedCompositeFieldContainer[Media]
    is_error: bool
    structured: str
    is_running: bool
    def __init__(self, call_id: _Optional[str] = ..., name: _Optional[str] = ..., text: _Optional[str] = ..., media: _Optional[_Iterable[_Union[Media, _Mapping]]] = ..., is_error: bool = ..., structured: _Optional[str] = ..., is_running: bool = ...) -> None: ...

class Media(_message.Message):
    __slots__ = ("artifact_id", "url", "inline", "media_type", "name")
    ARTIFACT_ID_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    INLINE_FIELD_NUMBER: _ClassVar[int]
    MEDIA_TYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    artifact_id: str
    url: str
    inline: bytes
    media_type: str
    name: str
    def __init__(self, artifact_id: _Optional[str] = ..., url: _Optional[str] = ..., inline: _Optional[bytes] = ..., media_type: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Data(_message.Message):
    __slots__ = ("kind", "value")
    KIND_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    kind: str
    value: str
    def __init__(self, kind: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens", "input_cost", "output_cost", "cache_write_cost", "cache_read_cost", "context_window", "max_context_window")
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_TOKENS_FIELD_NUMBER: _ClassVar[int]
    INPUT_COST_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_COST_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_COST_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_COST_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_WINDOW_FIELD_NUMBER: _ClassVar[int]
    MAX_CONTEXT_WINDOW_FIELD_NUMBER: _ClassVar[int]
    input_tokens: int
    output_tokens: int
    cache_write_tokens: int
    cache_read_tokens: int
    input_cost: float
    output_cost: float
    cache_write_cost: float
    cache_read_cost: float
    context_window: int
    max_context_window: int
    def __init__(self, input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., cache_write_tokens: _Optional[int] = ..., cache_read_tokens: _Optional[int] = ..., input_cost: _Optional[float] = ..., output_cost: _Optional[float] = ..., cache_write_cost: _Optional[float] = ..., cache_read_cost: _Optional[float] = ..., context_window: _Optional[int] = ..., max_context_window: _Optional[int] = ...) -> None: ...

class Scope(_message.Message):
    __slots__ = ("thread_id", "user", "app", "namespace")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    user: AppUser
    app: str
    namespace: bool
    def __init__(self, thread_id: _Optional[str] = ..., user: _Optional[_Union[AppUser, _Mapping]] = ..., app: _Optional[str] = ..., namespace: bool = ...) -> None: ...

class AppUser(_message.Message):
    __slots__ = ("app", "user")
    APP_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    app: str
    user: str
    def __init__(self, app: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("created_after", "created_before", "updated_after", "updated_before", "provider", "cwd", "app", "user", "tags", "metadata", "archived", "contains", "cwd_contains", "waiting", "annotations", "annotated", "contains_both")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CREATED_AFTER_FIELD_NUMBER: _ClassVar[int]
    CREATED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AFTER_FIELD_NUMBER: _ClassVar[int]
    UPDATED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    CONTAINS_FIELD_NUMBER: _ClassVar[int]
    CWD_CONTAINS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATED_FIELD_NUMBER: _ClassVar[int]
    CONTAINS_BOTH_FIELD_NUMBER: _ClassVar[int]
    created_after: _timestamp_pb2.Timestamp
    created_before: _timestamp_pb2.Timestamp
    updated_after: _timestamp_pb2.Timestamp
    updated_before: _timestamp_pb2.Timestamp
    provider: str
    cwd: str
    app: str
    user: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    metadata: _containers.ScalarMap[str, str]
    archived: bool
    contains: str
    cwd_contains: str
    waiting: bool
    annotations: _containers.ScalarMap[str, str]
    annotated: _containers.RepeatedScalarFieldContainer[str]
    contains_both: bool
    def __init__(self, created_after: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., created_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., updated_after: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., updated_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., provider: _Optional[str] = ..., cwd: _Optional[str] = ..., app: _Optional[str] = ..., user: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., metadata: _Optional[_Mapping[str, str]] = ..., archived: bool = ..., contains: _Optional[str] = ..., cwd_contains: _Optional[str] = ..., waiting: bool = ..., annotations: _Optional[_Mapping[str, str]] = ..., annotated: _Optional[_Iterable[str]] = ..., contains_both: bool = ...) -> None: ...
