from google.protobuf import timestamp_pb2 as _timestamp_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CreateForkRequest(_message.Message):
    __slots__ = ("request_id", "source_id", "at", "at_id", "id", "mode", "turns", "drop_keys", "initiator", "fields", "created_at", "with_records")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    AT_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    DROP_KEYS_FIELD_NUMBER: _ClassVar[int]
    INITIATOR_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    WITH_RECORDS_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    source_id: str
    at: int
    at_id: str
    id: str
    mode: str
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    drop_keys: _containers.RepeatedScalarFieldContainer[str]
    initiator: _model_pb2.Initiator
    fields: _model_pb2.ThreadFields
    created_at: _timestamp_pb2.Timestamp
    with_records: bool
    def __init__(self, request_id: _Optional[str] = ..., source_id: _Optional[str] = ..., at: _Optional[int] = ..., at_id: _Optional[str] = ..., id: _Optional[str] = ..., mode: _Optional[str] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., drop_keys: _Optional[_Iterable[str]] = ..., initiator: _Optional[_Union[_model_pb2.Initiator, _Mapping]] = ..., fields: _Optional[_Union[_model_pb2.ThreadFields, _Mapping]] = ..., created_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., with_records: bool = ...) -> None: ...

class CreateForkResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class Relative(_message.Message):
    __slots__ = ("id", "uid", "lineage", "thread")
    ID_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    id: str
    uid: str
    lineage: _model_pb2.Lineage
    thread: _model_pb2.Thread
    def __init__(self, id: _Optional[str] = ..., uid: _Optional[str] = ..., lineage: _Optional[_Union[_model_pb2.Lineage, _Mapping]] = ..., thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ...) -> None: ...

class LineageRequest(_message.Message):
    __slots__ = ("thread_id", "resume_token")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    resume_token: str
    def __init__(self, thread_id: _Optional[str] = ..., resume_token: _Optional[str] = ...) -> None: ...

class LineageResponse(_message.Message):
    __slots__ = ("ancestors", "resume_token")
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ancestors: _containers.RepeatedCompositeFieldContainer[Relative]
    resume_token: str
    def __init__(self, ancestors: _Optional[_Iterable[_Union[Relative, _Mapping]]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class TreeRequest(_message.Message):
    __slots__ = ("thread_id", "resume_token")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    resume_token: str
    def __init__(self, thread_id: _Optional[str] = ..., resume_token: _Optional[str] = ...) -> None: ...

class TreeResponse(_message.Message):
    __slots__ = ("relatives", "resume_token")
    RELATIVES_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    relatives: _containers.RepeatedCompositeFieldContainer[Relative]
    resume_token: str
    def __init__(self, relatives: _Optional[_Iterable[_Union[Relative, _Mapping]]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class DiffRequest(_message.Message):
    __slots__ = ("left_id", "right_id")
    LEFT_ID_FIELD_NUMBER: _ClassVar[int]
    RIGHT_ID_FIELD_NUMBER: _ClassVar[int]
    left_id: str
    right_id: str
    def __init__(self, left_id: _Optional[str] = ..., right_id: _Optional[str] = ...) -> None: ...

class DiffResponse(_message.Message):
    __slots__ = ("shared", "left", "right")
    SHARED_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    shared: int
    left: _model_pb2.Range
    right: _model_pb2.Range
    def __init__(self, shared: _Optional[int] = ..., left: _Optional[_Union[_model_pb2.Range, _Mapping]] = ..., right: _Optional[_Union[_model_pb2.Range, _Mapping]] = ...) -> None: ...
