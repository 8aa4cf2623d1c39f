from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Record(_message.Message):
    __slots__ = ("key", "value", "version", "expires_at")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    value: bytes
    version: int
    expires_at: _timestamp_pb2.Timestamp
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., version: _Optional[int] = ..., expires_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class KeyRange(_message.Message):
    __slots__ = ("prefix", "start", "end")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    prefix: bytes
    start: bytes
    end: bytes
    def __init__(self, prefix: _Optional[bytes] = ..., start: _Optional[bytes] = ..., end: _Optional[bytes] = ...) -> None: ...

class GetRecordsRequest(_message.Message):
    __slots__ = ("scope", "keys", "resume_token")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    resume_token: str
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., keys: _Optional[_Iterable[bytes]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class GetRecordsResponse(_message.Message):
    __slots__ = ("records", "resume_token")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    resume_token: str
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class ScanRecordsRequest(_message.Message):
    __slots__ = ("scope", "range", "descending", "limit", "keys_only", "resume_token")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    DESCENDING_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    range: KeyRange
    descending: bool
    limit: int
    keys_only: bool
    resume_token: str
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., range: _Optional[_Union[KeyRange, _Mapping]] = ..., descending: bool = ..., limit: _Optional[int] = ..., keys_only: bool = ..., resume_token: _Optional[str] = ...) -> None: ...

class ScanRecordsResponse(_message.Message):
    __slots__ = ("records", "resume_token", "head")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    resume_token: str
    head: str
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., resume_token: _Optional[str] = ..., head: _Optional[str] = ...) -> None: ...

class WriteRecordsRequest(_message.Message):
    __slots__ = ("request_id", "scope", "changes", "expected")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    scope: _model_pb2.Scope
    changes: _containers.RepeatedCompositeFieldContainer[RecordChange]
    expected: _containers.RepeatedCompositeFieldContainer[RecordVersion]
    def __init__(self, request_id: _Optional[str] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., changes: _Optional[_Iterable[_Union[RecordChange, _Mapping]]] = ..., expected: _Optional[_Iterable[_Union[RecordVersion, _Mapping]]] = ...) -> None: ...

class RecordChange(_message.Message):
    __slots__ = ("put", "delete", "delete_range", "refresh")
    PUT_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    DELETE_RANGE_FIELD_NUMBER: _ClassVar[int]
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    put: RecordPut
    delete: bytes
    delete_range: KeyRange
    refresh: bytes
    def __init__(self, put: _Optional[_Union[RecordPut, _Mapping]] = ..., delete: _Optional[bytes] = ..., delete_range: _Optional[_Union[KeyRange, _Mapping]] = ..., refresh: _Optional[bytes] = ...) -> None: ...

class RecordPut(_message.Message):
    __slots__ = ("key", "value", "ttl", "if_absent")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    IF_ABSENT_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    value: bytes
    ttl: _duration_pb2.Duration
    if_absent: bool
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., if_absent: bool = ...) -> None: ...

class RecordVersion(_message.Message):
    __slots__ = ("key", "version")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    version: int
    def __init__(self, key: _Optional[bytes] = ..., version: _Optional[int] = ...) -> None: ...

class WriteRecordsResponse(_message.Message):
    __slots__ = ("counts", "version")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    version: int
    def __init__(self, counts: _Optional[_Iterable[int]] = ..., version: _Optional[int] = ...) -> None: ...
