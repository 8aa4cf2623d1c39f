from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Progress(_message.Message):
    __slots__ = ("stage", "done", "total")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    stage: str
    done: int
    total: int
    def __init__(self, stage: _Optional[str] = ..., done: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ("progress", "problems", "verified")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_FIELD_NUMBER: _ClassVar[int]
    progress: Progress
    problems: _containers.RepeatedCompositeFieldContainer[Problem]
    verified: Verified
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., problems: _Optional[_Iterable[_Union[Problem, _Mapping]]] = ..., verified: _Optional[_Union[Verified, _Mapping]] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ("kind", "message", "namespace", "thread_ids", "seq", "key")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    THREAD_IDS_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    namespace: str
    thread_ids: _containers.RepeatedScalarFieldContainer[str]
    seq: int
    key: str
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., namespace: _Optional[str] = ..., thread_ids: _Optional[_Iterable[str]] = ..., seq: _Optional[int] = ..., key: _Optional[str] = ...) -> None: ...

class Verified(_message.Message):
    __slots__ = ("threads", "turns", "artifacts", "problems")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    threads: int
    turns: int
    artifacts: int
    problems: int
    def __init__(self, threads: _Optional[int] = ..., turns: _Optional[int] = ..., artifacts: _Optional[int] = ..., problems: _Optional[int] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ("progress", "data", "backed_up")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    BACKED_UP_FIELD_NUMBER: _ClassVar[int]
    progress: Progress
    data: bytes
    backed_up: BackedUp
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., data: _Optional[bytes] = ..., backed_up: _Optional[_Union[BackedUp, _Mapping]] = ...) -> None: ...

class BackedUp(_message.Message):
    __slots__ = ("threads", "turns", "artifacts", "damaged_artifacts", "bytes", "damaged_rows")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_ROWS_FIELD_NUMBER: _ClassVar[int]
    threads: int
    turns: int
    artifacts: int
    damaged_artifacts: int
    bytes: int
    damaged_rows: int
    def __init__(self, threads: _Optional[int] = ..., turns: _Optional[int] = ..., artifacts: _Optional[int] = ..., damaged_artifacts: _Optional[int] = ..., bytes: _Optional[int] = ..., damaged_rows: _Optional[int] = ...) -> None: ...

class CompactRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CompactResponse(_message.Message):
    __slots__ = ("progress", "compacted")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    COMPACTED_FIELD_NUMBER: _ClassVar[int]
    progress: Progress
    compacted: Compacted
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., compacted: _Optional[_Union[Compacted, _Mapping]] = ...) -> None: ...

class Compacted(_message.Message):
    __slots__ = ("bytes_before", "bytes_after")
    BYTES_BEFORE_FIELD_NUMBER: _ClassVar[int]
    BYTES_AFTER_FIELD_NUMBER: _ClassVar[int]
    bytes_before: int
    bytes_after: int
    def __init__(self, bytes_before: _Optional[int] = ..., bytes_after: _Optional[int] = ...) -> None: ...
