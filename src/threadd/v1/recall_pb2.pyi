from threadd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecallRequest(_message.Message):
    __slots__ = ("question", "filter", "limit", "max_tokens", "exclude_thread_id", "thread_id", "role", "passages_per_thread", "neighbours")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    PASSAGES_PER_THREAD_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    question: str
    filter: _model_pb2.Filter
    limit: int
    max_tokens: int
    exclude_thread_id: str
    thread_id: str
    role: str
    passages_per_thread: int
    neighbours: int
    def __init__(self, question: _Optional[str] = ..., filter: _Optional[_Union[_model_pb2.Filter, _Mapping]] = ..., limit: _Optional[int] = ..., max_tokens: _Optional[int] = ..., exclude_thread_id: _Optional[str] = ..., thread_id: _Optional[str] = ..., role: _Optional[str] = ..., passages_per_thread: _Optional[int] = ..., neighbours: _Optional[int] = ...) -> None: ...

class RecallResponse(_message.Message):
    __slots__ = ("passages", "notice")
    PASSAGES_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    passages: _containers.RepeatedCompositeFieldContainer[Passage]
    notice: str
    def __init__(self, passages: _Optional[_Iterable[_Union[Passage, _Mapping]]] = ..., notice: _Optional[str] = ...) -> None: ...

class Passage(_message.Message):
    __slots__ = ("thread", "rank", "score", "seq", "turns", "excerpted", "text", "estimated_tokens")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    EXCERPTED_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    thread: _model_pb2.Thread
    rank: int
    score: float
    seq: int
    turns: _containers.RepeatedCompositeFieldContainer[_model_pb2.Turn]
    excerpted: _containers.RepeatedScalarFieldContainer[int]
    text: str
    estimated_tokens: int
    def __init__(self, thread: _Optional[_Union[_model_pb2.Thread, _Mapping]] = ..., rank: _Optional[int] = ..., score: _Optional[float] = ..., seq: _Optional[int] = ..., turns: _Optional[_Iterable[_Union[_model_pb2.Turn, _Mapping]]] = ..., excerpted: _Optional[_Iterable[int]] = ..., text: _Optional[str] = ..., estimated_tokens: _Optional[int] = ...) -> None: ...

class SemanticStatus(_message.Message):
    __slots__ = ("model", "backlog", "problem")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    BACKLOG_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    model: str
    backlog: int
    problem: str
    def __init__(self, model: _Optional[str] = ..., backlog: _Optional[int] = ..., problem: _Optional[str] = ...) -> None: ...
