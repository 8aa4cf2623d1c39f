from google.protobuf import duration_pb2 as _duration_pb2
from threadd.v1 import artifact_pb2 as _artifact_pb2
from threadd.v1 import fork_pb2 as _fork_pb2
from threadd.v1 import model_pb2 as _model_pb2
from threadd.v1 import record_pb2 as _record_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Entry(_message.Message):
    __slots__ = ("thread", "scope", "turn", "state", "reference", "record", "file", "end", "annotations", "enqueued")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    thread: ArchivedThread
    scope: _model_pb2.Scope
    turn: ArchivedTurn
    state: ArchivedState
    reference: ArchivedReference
    record: ArchivedRecord
    file: ArchivedFile
    end: int
    annotations: ArchivedAnnotations
    enqueued: _model_pb2.Turn
    def __init__(self, thread: _Optional[_Union[ArchivedThread, _Mapping]] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., turn: _Optional[_Union[ArchivedTurn, _Mapping]] = ..., state: _Optional[_Union[ArchivedState, _Mapping]] = ..., reference: _Optional[_Union[ArchivedReference, _Mapping]] = ..., record: _Optional[_Union[ArchivedRecord, _Mapping]] = ..., file: _Optional[_Union[ArchivedFile, _Mapping]] = ..., end: _Optional[int] = ..., annotations: _Optional[_Union[ArchivedAnnotations, _Mapping]] = ..., enqueued: _Optional[_Union[_model_pb2.Turn, _Mapping]] = ...) -> None: ...

class ArchivedThread(_message.Message):
    __slots__ = ("thread", "shared", "shared_with", "ancestors", "dropped_keys")
    class DroppedKeysEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    THREAD_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    SHARED_WITH_FIELD_NUMBER: _ClassVar[int]
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_KEYS_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    shared: int
    shared_with: str
    ancestors: _containers.RepeatedCompositeFieldContainer[_fork_pb2.Relative]
    dropped_keys: _containers.ScalarMap[str, int]
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., shared: _Optional[int] = ..., shared_with: _Optional[str] = ..., ancestors: _Optional[_Iterable[_Union[_fork_pb2.Relative, _Mapping]]] = ..., dropped_keys: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ArchivedTurn(_message.Message):
    __slots__ = ("turn", "writer_uid")
    TURN_FIELD_NUMBER: _ClassVar[int]
    WRITER_UID_FIELD_NUMBER: _ClassVar[int]
    turn: _model_pb2.Turn
    writer_uid: str
    def __init__(self, turn: _Optional[_Union[_model_pb2.Turn, _Mapping]] = ..., writer_uid: _Optional[str] = ...) -> None: ...

class ArchivedAnnotations(_message.Message):
    __slots__ = ("seq", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SEQ_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    seq: int
    values: _containers.ScalarMap[str, str]
    def __init__(self, seq: _Optional[int] = ..., values: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ArchivedState(_message.Message):
    __slots__ = ("reset", "values", "delete_keys")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RESET_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    DELETE_KEYS_FIELD_NUMBER: _ClassVar[int]
    reset: bool
    values: _containers.ScalarMap[str, str]
    delete_keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, reset: bool = ..., values: _Optional[_Mapping[str, str]] = ..., delete_keys: _Optional[_Iterable[str]] = ...) -> None: ...

class ArchivedReference(_message.Message):
    __slots__ = ("artifact", "at")
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    artifact: _artifact_pb2.Artifact
    at: int
    def __init__(self, artifact: _Optional[_Union[_artifact_pb2.Artifact, _Mapping]] = ..., at: _Optional[int] = ...) -> None: ...

class ArchivedRecord(_message.Message):
    __slots__ = ("record", "ttl")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    record: _record_pb2.Record
    ttl: _duration_pb2.Duration
    def __init__(self, record: _Optional[_Union[_record_pb2.Record, _Mapping]] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ArchivedFile(_message.Message):
    __slots__ = ("artifact", "data")
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    artifact: _artifact_pb2.Artifact
    data: bytes
    def __init__(self, artifact: _Optional[_Union[_artifact_pb2.Artifact, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class DumpRequest(_message.Message):
    __slots__ = ("thread_ids", "all")
    THREAD_IDS_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    thread_ids: _containers.RepeatedScalarFieldContainer[str]
    all: bool
    def __init__(self, thread_ids: _Optional[_Iterable[str]] = ..., all: bool = ...) -> None: ...

class DumpResponse(_message.Message):
    __slots__ = ("entries", "damaged")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    damaged: int
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., damaged: _Optional[int] = ...) -> None: ...

class LoadRequest(_message.Message):
    __slots__ = ("request_id", "thread", "scope", "expected_head", "shared_head", "entries")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_HEAD_FIELD_NUMBER: _ClassVar[int]
    SHARED_HEAD_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    thread: ArchivedThread
    scope: _model_pb2.Scope
    expected_head: str
    shared_head: str
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    def __init__(self, request_id: _Optional[str] = ..., thread: _Optional[_Union[ArchivedThread, _Mapping]] = ..., scope: _Optional[_Union[_model_pb2.Scope, _Mapping]] = ..., expected_head: _Optional[str] = ..., shared_head: _Optional[str] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ...) -> None: ...

class LoadResponse(_message.Message):
    __slots__ = ("thread", "added", "conflicts")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    CONFLICTS_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    added: int
    conflicts: int
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., added: _Optional[int] = ..., conflicts: _Optional[int] = ...) -> None: ...
