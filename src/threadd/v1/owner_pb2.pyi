from threadd.v1 import archive_pb2 as _archive_pb2
from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CountUserRequest(_message.Message):
    __slots__ = ("user", "app")
    USER_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    user: str
    app: str
    def __init__(self, user: _Optional[str] = ..., app: _Optional[str] = ...) -> None: ...

class CountUserResponse(_message.Message):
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

class DumpUserRequest(_message.Message):
    __slots__ = ("user", "app")
    USER_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    user: str
    app: str
    def __init__(self, user: _Optional[str] = ..., app: _Optional[str] = ...) -> None: ...

class DumpUserResponse(_message.Message):
    __slots__ = ("entries", "damaged")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[_archive_pb2.Entry]
    damaged: int
    def __init__(self, entries: _Optional[_Iterable[_Union[_archive_pb2.Entry, _Mapping]]] = ..., damaged: _Optional[int] = ...) -> None: ...

class ListScopesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListScopesResponse(_message.Message):
    __slots__ = ("scopes",)
    SCOPES_FIELD_NUMBER: _ClassVar[int]
    scopes: _containers.RepeatedCompositeFieldContainer[_model_pb2.Scope]
    def __init__(self, scopes: _Optional[_Iterable[_Union[_model_pb2.Scope, _Mapping]]] = ...) -> None: ...

class ListNamespacesRequest(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class ListNamespacesResponse(_message.Message):
    __slots__ = ("namespaces",)
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    namespaces: _containers.RepeatedCompositeFieldContainer[Namespace]
    def __init__(self, namespaces: _Optional[_Iterable[_Union[Namespace, _Mapping]]] = ...) -> None: ...

class Namespace(_message.Message):
    __slots__ = ("name", "threads", "turns", "users", "state_keys", "records", "artifacts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    STATE_KEYS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    threads: int
    turns: int
    users: int
    state_keys: int
    records: int
    artifacts: int
    def __init__(self, name: _Optional[str] = ..., threads: _Optional[int] = ..., turns: _Optional[int] = ..., users: _Optional[int] = ..., state_keys: _Optional[int] = ..., records: _Optional[int] = ..., artifacts: _Optional[int] = ...) -> None: ...
