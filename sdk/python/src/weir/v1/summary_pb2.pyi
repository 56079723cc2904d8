from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Summary(_message.Message):
    __slots__ = ("limits", "breakers", "policies", "headers")
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    BREAKERS_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    limits: _containers.RepeatedCompositeFieldContainer[LimitSummary]
    breakers: _containers.RepeatedCompositeFieldContainer[BreakerSummary]
    policies: _containers.RepeatedCompositeFieldContainer[PolicySummary]
    headers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, limits: _Optional[_Iterable[_Union[LimitSummary, _Mapping]]] = ..., breakers: _Optional[_Iterable[_Union[BreakerSummary, _Mapping]]] = ..., policies: _Optional[_Iterable[_Union[PolicySummary, _Mapping]]] = ..., headers: _Optional[_Iterable[str]] = ...) -> None: ...

class LimitSummary(_message.Message):
    __slots__ = ("rule", "limit", "capacity", "on_failure", "shadow", "hold_ms", "bucket", "leased", "renew_ms", "lockout")
    RULE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    ON_FAILURE_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    BUCKET_FIELD_NUMBER: _ClassVar[int]
    LEASED_FIELD_NUMBER: _ClassVar[int]
    RENEW_MS_FIELD_NUMBER: _ClassVar[int]
    LOCKOUT_FIELD_NUMBER: _ClassVar[int]
    rule: str
    limit: float
    capacity: float
    on_failure: str
    shadow: bool
    hold_ms: float
    bucket: bool
    leased: bool
    renew_ms: float
    lockout: bool
    def __init__(self, rule: _Optional[str] = ..., limit: _Optional[float] = ..., capacity: _Optional[float] = ..., on_failure: _Optional[str] = ..., shadow: _Optional[bool] = ..., hold_ms: _Optional[float] = ..., bucket: _Optional[bool] = ..., leased: _Optional[bool] = ..., renew_ms: _Optional[float] = ..., lockout: _Optional[bool] = ...) -> None: ...

class BreakerSummary(_message.Message):
    __slots__ = ("name", "open_ms", "max_open_ms", "ramp_up_ms", "failures", "slow_call_ms", "timeout_ms", "limit", "concurrency", "max_wait_ms")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPEN_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_OPEN_MS_FIELD_NUMBER: _ClassVar[int]
    RAMP_UP_MS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    SLOW_CALL_MS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    name: str
    open_ms: float
    max_open_ms: float
    ramp_up_ms: float
    failures: float
    slow_call_ms: float
    timeout_ms: float
    limit: str
    concurrency: str
    max_wait_ms: float
    def __init__(self, name: _Optional[str] = ..., open_ms: _Optional[float] = ..., max_open_ms: _Optional[float] = ..., ramp_up_ms: _Optional[float] = ..., failures: _Optional[float] = ..., slow_call_ms: _Optional[float] = ..., timeout_ms: _Optional[float] = ..., limit: _Optional[str] = ..., concurrency: _Optional[str] = ..., max_wait_ms: _Optional[float] = ...) -> None: ...

class PolicySummary(_message.Message):
    __slots__ = ("name", "when", "sender", "limits", "headers", "trusted_proxies")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    TRUSTED_PROXIES_FIELD_NUMBER: _ClassVar[int]
    name: str
    when: _containers.RepeatedCompositeFieldContainer[Condition]
    sender: _containers.RepeatedScalarFieldContainer[str]
    limits: _containers.RepeatedCompositeFieldContainer[PolicyLimit]
    headers: _containers.RepeatedScalarFieldContainer[str]
    trusted_proxies: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., when: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., sender: _Optional[_Iterable[str]] = ..., limits: _Optional[_Iterable[_Union[PolicyLimit, _Mapping]]] = ..., headers: _Optional[_Iterable[str]] = ..., trusted_proxies: _Optional[_Iterable[str]] = ...) -> None: ...

class PolicyLimit(_message.Message):
    __slots__ = ("rule", "when", "key", "status", "message", "ban_message")
    RULE_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BAN_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    rule: str
    when: _containers.RepeatedCompositeFieldContainer[Condition]
    key: _containers.RepeatedScalarFieldContainer[str]
    status: int
    message: str
    ban_message: str
    def __init__(self, rule: _Optional[str] = ..., when: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., key: _Optional[_Iterable[str]] = ..., status: _Optional[int] = ..., message: _Optional[str] = ..., ban_message: _Optional[str] = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("input", "pattern")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    input: str
    pattern: str
    def __init__(self, input: _Optional[str] = ..., pattern: _Optional[str] = ...) -> None: ...
