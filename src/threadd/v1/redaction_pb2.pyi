from threadd.v1 import admin_pb2 as _admin_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RedactRequest(_message.Message):
    __slots__ = ("texts", "thread_id", "filter", "turn", "turn_id", "dry_run")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    TURN_ID_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    thread_id: str
    filter: _model_pb2.Filter
    turn: int
    turn_id: str
    dry_run: bool
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., thread_id: _Optional[str] = ..., filter: _Optional[_Union[_model_pb2.Filter, _Mapping]] = ..., turn: _Optional[int] = ..., turn_id: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class RedactResponse(_message.Message):
    __slots__ = ("progress", "redactions")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    REDACTIONS_FIELD_NUMBER: _ClassVar[int]
    progress: _admin_pb2.Progress
    redactions: _containers.RepeatedCompositeFieldContainer[Redaction]
    def __init__(self, progress: _Optional[_Union[_admin_pb2.Progress, _Mapping]] = ..., redactions: _Optional[_Iterable[_Union[Redaction, _Mapping]]] = ...) -> None: ...

class Redaction(_message.Message):
    __slots__ = ("scope", "seqs", "places", "left")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    SEQS_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    scope: _model_pb2.Scope
    seqs: _containers.RepeatedScalarFieldContainer[int]
    places: _containers.RepeatedScalarFieldContainer[str]
    left: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., seqs: _Optional[_Iterable[int]] = ..., places: _Optional[_Iterable[str]] = ..., left: _Optional[_Iterable[str]] = ...) -> None: ...
