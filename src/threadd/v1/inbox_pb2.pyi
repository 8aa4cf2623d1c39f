from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EnqueueRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "turns", "skip_reused_ids")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    SKIP_REUSED_IDS_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    skip_reused_ids: bool
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., skip_reused_ids: bool = ...) -> None: ...

class EnqueueResponse(_message.Message):
    __slots__ = ("added", "inbox_count")
    ADDED_FIELD_NUMBER: _ClassVar[int]
    INBOX_COUNT_FIELD_NUMBER: _ClassVar[int]
    added: int
    inbox_count: int
    def __init__(self, added: _Optional[int] = ..., inbox_count: _Optional[int] = ...) -> None: ...

class ReadInboxRequest(_message.Message):
    __slots__ = ("thread_id", "resume_token")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    resume_token: str
    def __init__(self, thread_id: _Optional[str] = ..., resume_token: _Optional[str] = ...) -> None: ...

class ReadInboxResponse(_message.Message):
    __slots__ = ("turns", "resume_token")
    TURNS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    resume_token: str
    def __init__(self, turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., resume_token: _Optional[str] = ...) -> None: ...

class AcceptRequest(_message.Message):
    __slots__ = ("request_id", "thread_id", "lease_token")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread_id: str
    lease_token: str
    def __init__(self, request_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., lease_token: _Optional[str] = ...) -> None: ...

class AcceptResponse(_message.Message):
    __slots__ = ("range", "head", "unanswered")
    RANGE_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    UNANSWERED_FIELD_NUMBER: _ClassVar[int]
    range: _model_pb2.Range
    head: str
    unanswered: bool
    def __init__(self, range: _Optional[_Union[_model_pb2.Range, _Mapping]] = ..., head: _Optional[str] = ..., unanswered: bool = ...) -> None: ...
