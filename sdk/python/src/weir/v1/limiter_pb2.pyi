from weir.v1 import summary_pb2 as _summary_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Operation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OPERATION_UNSPECIFIED: _ClassVar[Operation]
    OPERATION_PEEK: _ClassVar[Operation]
    OPERATION_SETTLE: _ClassVar[Operation]
    OPERATION_DRAW: _ClassVar[Operation]
    OPERATION_BACKDATE: _ClassVar[Operation]
    OPERATION_RAISE: _ClassVar[Operation]
OPERATION_UNSPECIFIED: Operation
OPERATION_PEEK: Operation
OPERATION_SETTLE: Operation
OPERATION_DRAW: Operation
OPERATION_BACKDATE: Operation
OPERATION_RAISE: Operation

class Check(_message.Message):
    __slots__ = ("rule", "key", "cost", "plan", "limit", "anchor", "tenant", "priority")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    cost: float
    plan: str
    limit: float
    anchor: str
    tenant: str
    priority: str
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., cost: _Optional[float] = ..., plan: _Optional[str] = ..., limit: _Optional[float] = ..., anchor: _Optional[str] = ..., tenant: _Optional[str] = ..., priority: _Optional[str] = ...) -> None: ...

class Terms(_message.Message):
    __slots__ = ("plan", "limit", "anchor")
    PLAN_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    plan: str
    limit: float
    anchor: str
    def __init__(self, plan: _Optional[str] = ..., limit: _Optional[float] = ..., anchor: _Optional[str] = ...) -> None: ...

class KeyId(_message.Message):
    __slots__ = ("rule", "key")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class BreakerId(_message.Message):
    __slots__ = ("name", "key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    key: str
    def __init__(self, name: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class AcquireRequest(_message.Message):
    __slots__ = ("checks", "max_wait_ms", "peek", "breaker", "client")
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    PEEK_FIELD_NUMBER: _ClassVar[int]
    BREAKER_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    checks: _containers.RepeatedCompositeFieldContainer[Check]
    max_wait_ms: float
    peek: bool
    breaker: BreakerId
    client: str
    def __init__(self, checks: _Optional[_Iterable[_Union[Check, _Mapping]]] = ..., max_wait_ms: _Optional[float] = ..., peek: _Optional[bool] = ..., breaker: _Optional[_Union[BreakerId, _Mapping]] = ..., client: _Optional[str] = ...) -> None: ...

class AcquireResponse(_message.Message):
    __slots__ = ("allowed", "rule", "key", "reason", "remaining", "retry_after_ms", "reset_ms", "degraded", "cost", "charged_at", "checks", "probe", "limit", "used", "crossed", "summary")
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    RESET_MS_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    CROSSED_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    allowed: bool
    rule: str
    key: str
    reason: str
    remaining: float
    retry_after_ms: float
    reset_ms: float
    degraded: bool
    cost: float
    charged_at: float
    checks: _containers.RepeatedCompositeFieldContainer[AcquireResponse]
    probe: str
    limit: float
    used: float
    crossed: _containers.RepeatedScalarFieldContainer[str]
    summary: _summary_pb2.LimitSummary
    def __init__(self, allowed: _Optional[bool] = ..., rule: _Optional[str] = ..., key: _Optional[str] = ..., reason: _Optional[str] = ..., remaining: _Optional[float] = ..., retry_after_ms: _Optional[float] = ..., reset_ms: _Optional[float] = ..., degraded: _Optional[bool] = ..., cost: _Optional[float] = ..., charged_at: _Optional[float] = ..., checks: _Optional[_Iterable[_Union[AcquireResponse, _Mapping]]] = ..., probe: _Optional[str] = ..., limit: _Optional[float] = ..., used: _Optional[float] = ..., crossed: _Optional[_Iterable[str]] = ..., summary: _Optional[_Union[_summary_pb2.LimitSummary, _Mapping]] = ...) -> None: ...

class Settlement(_message.Message):
    __slots__ = ("rule", "key", "charged", "charged_at", "cost", "id", "renew", "age_ms", "terms", "tenant", "priority")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    CHARGED_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    charged: float
    charged_at: float
    cost: float
    id: str
    renew: bool
    age_ms: float
    terms: Terms
    tenant: str
    priority: str
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., charged: _Optional[float] = ..., charged_at: _Optional[float] = ..., cost: _Optional[float] = ..., id: _Optional[str] = ..., renew: _Optional[bool] = ..., age_ms: _Optional[float] = ..., terms: _Optional[_Union[Terms, _Mapping]] = ..., tenant: _Optional[str] = ..., priority: _Optional[str] = ...) -> None: ...

class Renewal(_message.Message):
    __slots__ = ("rule", "key", "demand", "cost", "held", "consumed", "returned", "release", "direct", "window", "returned_lots")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    DEMAND_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    CONSUMED_FIELD_NUMBER: _ClassVar[int]
    RETURNED_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    DIRECT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    RETURNED_LOTS_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    demand: float
    cost: float
    held: float
    consumed: float
    returned: float
    release: bool
    direct: float
    window: bool
    returned_lots: _containers.RepeatedCompositeFieldContainer[ReturnedLot]
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., demand: _Optional[float] = ..., cost: _Optional[float] = ..., held: _Optional[float] = ..., consumed: _Optional[float] = ..., returned: _Optional[float] = ..., release: _Optional[bool] = ..., direct: _Optional[float] = ..., window: _Optional[bool] = ..., returned_lots: _Optional[_Iterable[_Union[ReturnedLot, _Mapping]]] = ...) -> None: ...

class ReturnedLot(_message.Message):
    __slots__ = ("tokens", "charged_at")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    tokens: float
    charged_at: float
    def __init__(self, tokens: _Optional[float] = ..., charged_at: _Optional[float] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("tokens", "ttl_ms", "renew_in_ms", "limited", "share", "remaining", "reset_ms", "charged_at", "degraded", "calm", "shared", "contended")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    RENEW_IN_MS_FIELD_NUMBER: _ClassVar[int]
    LIMITED_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    RESET_MS_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CALM_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    CONTENDED_FIELD_NUMBER: _ClassVar[int]
    tokens: float
    ttl_ms: float
    renew_in_ms: float
    limited: bool
    share: float
    remaining: float
    reset_ms: float
    charged_at: float
    degraded: bool
    calm: bool
    shared: bool
    contended: bool
    def __init__(self, tokens: _Optional[float] = ..., ttl_ms: _Optional[float] = ..., renew_in_ms: _Optional[float] = ..., limited: _Optional[bool] = ..., share: _Optional[float] = ..., remaining: _Optional[float] = ..., reset_ms: _Optional[float] = ..., charged_at: _Optional[float] = ..., degraded: _Optional[bool] = ..., calm: _Optional[bool] = ..., shared: _Optional[bool] = ..., contended: _Optional[bool] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("rule", "allowed", "refused", "shadowed", "degraded", "leased", "allowed_keys", "refused_keys", "keys", "age_ms", "span_ms", "duplicates")
    RULE_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SHADOWED_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    LEASED_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_KEYS_FIELD_NUMBER: _ClassVar[int]
    REFUSED_KEYS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    SPAN_MS_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    rule: str
    allowed: float
    refused: float
    shadowed: float
    degraded: float
    leased: float
    allowed_keys: _containers.RepeatedScalarFieldContainer[str]
    refused_keys: _containers.RepeatedScalarFieldContainer[str]
    keys: _containers.RepeatedCompositeFieldContainer[KeyCount]
    age_ms: float
    span_ms: float
    duplicates: Duplicates
    def __init__(self, rule: _Optional[str] = ..., allowed: _Optional[float] = ..., refused: _Optional[float] = ..., shadowed: _Optional[float] = ..., degraded: _Optional[float] = ..., leased: _Optional[float] = ..., allowed_keys: _Optional[_Iterable[str]] = ..., refused_keys: _Optional[_Iterable[str]] = ..., keys: _Optional[_Iterable[_Union[KeyCount, _Mapping]]] = ..., age_ms: _Optional[float] = ..., span_ms: _Optional[float] = ..., duplicates: _Optional[_Union[Duplicates, _Mapping]] = ...) -> None: ...

class KeyCount(_message.Message):
    __slots__ = ("key", "allowed", "refused", "shadowed")
    KEY_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SHADOWED_FIELD_NUMBER: _ClassVar[int]
    key: str
    allowed: float
    refused: float
    shadowed: float
    def __init__(self, key: _Optional[str] = ..., allowed: _Optional[float] = ..., refused: _Optional[float] = ..., shadowed: _Optional[float] = ...) -> None: ...

class Duplicates(_message.Message):
    __slots__ = ("allowed", "refused", "shadowed", "degraded")
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SHADOWED_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    allowed: float
    refused: float
    shadowed: float
    degraded: float
    def __init__(self, allowed: _Optional[float] = ..., refused: _Optional[float] = ..., shadowed: _Optional[float] = ..., degraded: _Optional[float] = ...) -> None: ...

class Outcomes(_message.Message):
    __slots__ = ("breaker", "successes", "failures", "slow", "refused", "streak", "success_age_ms", "probe", "open")
    BREAKER_FIELD_NUMBER: _ClassVar[int]
    SUCCESSES_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    SLOW_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    STREAK_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_AGE_MS_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    breaker: BreakerId
    successes: float
    failures: float
    slow: float
    refused: float
    streak: float
    success_age_ms: float
    probe: str
    open: bool
    def __init__(self, breaker: _Optional[_Union[BreakerId, _Mapping]] = ..., successes: _Optional[float] = ..., failures: _Optional[float] = ..., slow: _Optional[float] = ..., refused: _Optional[float] = ..., streak: _Optional[float] = ..., success_age_ms: _Optional[float] = ..., probe: _Optional[str] = ..., open: _Optional[bool] = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ("permit", "retry_after_ms", "state")
    PERMIT_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    permit: str
    retry_after_ms: float
    state: BreakerState
    def __init__(self, permit: _Optional[str] = ..., retry_after_ms: _Optional[float] = ..., state: _Optional[_Union[BreakerState, _Mapping]] = ...) -> None: ...

class BreakerState(_message.Message):
    __slots__ = ("breaker", "state", "since", "age_ms", "trips", "cause")
    BREAKER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    TRIPS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    breaker: BreakerId
    state: str
    since: float
    age_ms: float
    trips: float
    cause: str
    def __init__(self, breaker: _Optional[_Union[BreakerId, _Mapping]] = ..., state: _Optional[str] = ..., since: _Optional[float] = ..., age_ms: _Optional[float] = ..., trips: _Optional[float] = ..., cause: _Optional[str] = ...) -> None: ...

class Strikes(_message.Message):
    __slots__ = ("rule", "key", "count")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    count: float
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., count: _Optional[float] = ...) -> None: ...

class Admitted(_message.Message):
    __slots__ = ("rule", "key", "tokens", "age_ms", "terms")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    tokens: _containers.RepeatedScalarFieldContainer[float]
    age_ms: _containers.RepeatedScalarFieldContainer[float]
    terms: Terms
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., tokens: _Optional[_Iterable[float]] = ..., age_ms: _Optional[_Iterable[float]] = ..., terms: _Optional[_Union[Terms, _Mapping]] = ...) -> None: ...

class WriteBack(_message.Message):
    __slots__ = ("id", "admitted")
    ID_FIELD_NUMBER: _ClassVar[int]
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    id: str
    admitted: _containers.RepeatedCompositeFieldContainer[Admitted]
    def __init__(self, id: _Optional[str] = ..., admitted: _Optional[_Iterable[_Union[Admitted, _Mapping]]] = ...) -> None: ...

class Ban(_message.Message):
    __slots__ = ("rule", "key", "left_ms", "retry_after_ms", "paused")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    left_ms: float
    retry_after_ms: float
    paused: bool
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., left_ms: _Optional[float] = ..., retry_after_ms: _Optional[float] = ..., paused: _Optional[bool] = ...) -> None: ...

class Pause(_message.Message):
    __slots__ = ("rule", "key", "ms")
    RULE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    MS_FIELD_NUMBER: _ClassVar[int]
    rule: str
    key: str
    ms: float
    def __init__(self, rule: _Optional[str] = ..., key: _Optional[str] = ..., ms: _Optional[float] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("client", "sequence", "settlements", "renewals", "usage", "outcomes", "probes", "strikes", "write_back", "resets", "pauses")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SETTLEMENTS_FIELD_NUMBER: _ClassVar[int]
    RENEWALS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    STRIKES_FIELD_NUMBER: _ClassVar[int]
    WRITE_BACK_FIELD_NUMBER: _ClassVar[int]
    RESETS_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    client: str
    sequence: float
    settlements: _containers.RepeatedCompositeFieldContainer[Settlement]
    renewals: _containers.RepeatedCompositeFieldContainer[Renewal]
    usage: _containers.RepeatedCompositeFieldContainer[Usage]
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcomes]
    probes: _containers.RepeatedCompositeFieldContainer[BreakerId]
    strikes: _containers.RepeatedCompositeFieldContainer[Strikes]
    write_back: WriteBack
    resets: _containers.RepeatedCompositeFieldContainer[KeyId]
    pauses: _containers.RepeatedCompositeFieldContainer[Pause]
    def __init__(self, client: _Optional[str] = ..., sequence: _Optional[float] = ..., settlements: _Optional[_Iterable[_Union[Settlement, _Mapping]]] = ..., renewals: _Optional[_Iterable[_Union[Renewal, _Mapping]]] = ..., usage: _Optional[_Iterable[_Union[Usage, _Mapping]]] = ..., outcomes: _Optional[_Iterable[_Union[Outcomes, _Mapping]]] = ..., probes: _Optional[_Iterable[_Union[BreakerId, _Mapping]]] = ..., strikes: _Optional[_Iterable[_Union[Strikes, _Mapping]]] = ..., write_back: _Optional[_Union[WriteBack, _Mapping]] = ..., resets: _Optional[_Iterable[_Union[KeyId, _Mapping]]] = ..., pauses: _Optional[_Iterable[_Union[Pause, _Mapping]]] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("grants", "probes", "charged_at", "unsettled", "reset", "paused")
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    UNSETTLED_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    grants: _containers.RepeatedCompositeFieldContainer[Grant]
    probes: _containers.RepeatedCompositeFieldContainer[Probe]
    charged_at: _containers.RepeatedScalarFieldContainer[float]
    unsettled: _containers.RepeatedScalarFieldContainer[str]
    reset: _containers.RepeatedScalarFieldContainer[bool]
    paused: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, grants: _Optional[_Iterable[_Union[Grant, _Mapping]]] = ..., probes: _Optional[_Iterable[_Union[Probe, _Mapping]]] = ..., charged_at: _Optional[_Iterable[float]] = ..., unsettled: _Optional[_Iterable[str]] = ..., reset: _Optional[_Iterable[bool]] = ..., paused: _Optional[_Iterable[bool]] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("rules", "rule_indexes", "keys", "costs", "operations", "joined", "bounds", "terms", "flows")
    RULES_FIELD_NUMBER: _ClassVar[int]
    RULE_INDEXES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    JOINED_FIELD_NUMBER: _ClassVar[int]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    FLOWS_FIELD_NUMBER: _ClassVar[int]
    rules: _containers.RepeatedScalarFieldContainer[str]
    rule_indexes: _containers.RepeatedScalarFieldContainer[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    costs: _containers.RepeatedScalarFieldContainer[float]
    operations: _containers.RepeatedScalarFieldContainer[Operation]
    joined: _containers.RepeatedScalarFieldContainer[bool]
    bounds: _containers.RepeatedScalarFieldContainer[float]
    terms: _containers.RepeatedCompositeFieldContainer[Terms]
    flows: Flows
    def __init__(self, rules: _Optional[_Iterable[str]] = ..., rule_indexes: _Optional[_Iterable[int]] = ..., keys: _Optional[_Iterable[str]] = ..., costs: _Optional[_Iterable[float]] = ..., operations: _Optional[_Iterable[_Union[Operation, str]]] = ..., joined: _Optional[_Iterable[bool]] = ..., bounds: _Optional[_Iterable[float]] = ..., terms: _Optional[_Iterable[_Union[Terms, _Mapping]]] = ..., flows: _Optional[_Union[Flows, _Mapping]] = ...) -> None: ...

class Flows(_message.Message):
    __slots__ = ("tenants", "priorities")
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    PRIORITIES_FIELD_NUMBER: _ClassVar[int]
    tenants: _containers.RepeatedScalarFieldContainer[str]
    priorities: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tenants: _Optional[_Iterable[str]] = ..., priorities: _Optional[_Iterable[str]] = ...) -> None: ...

class Tickets(_message.Message):
    __slots__ = ("batch", "ids", "indexes", "wait_ms", "within_burst", "cancelled", "clear")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    WITHIN_BURST_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    batch: Batch
    ids: _containers.RepeatedScalarFieldContainer[int]
    indexes: _containers.RepeatedScalarFieldContainer[int]
    wait_ms: _containers.RepeatedScalarFieldContainer[float]
    within_burst: _containers.RepeatedScalarFieldContainer[bool]
    cancelled: _containers.RepeatedScalarFieldContainer[int]
    clear: bool
    def __init__(self, batch: _Optional[_Union[Batch, _Mapping]] = ..., ids: _Optional[_Iterable[int]] = ..., indexes: _Optional[_Iterable[int]] = ..., wait_ms: _Optional[_Iterable[float]] = ..., within_burst: _Optional[_Iterable[bool]] = ..., cancelled: _Optional[_Iterable[int]] = ..., clear: _Optional[bool] = ...) -> None: ...

class Turns(_message.Message):
    __slots__ = ("ids", "sizes", "verdicts")
    IDS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    verdicts: Verdicts
    def __init__(self, ids: _Optional[_Iterable[int]] = ..., sizes: _Optional[_Iterable[int]] = ..., verdicts: _Optional[_Union[Verdicts, _Mapping]] = ...) -> None: ...

class Verdicts(_message.Message):
    __slots__ = ("flags", "remaining", "wait_ms", "reset_ms", "at", "excess")
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    RESET_MS_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    EXCESS_FIELD_NUMBER: _ClassVar[int]
    flags: _containers.RepeatedScalarFieldContainer[int]
    remaining: _containers.RepeatedScalarFieldContainer[float]
    wait_ms: _containers.RepeatedScalarFieldContainer[float]
    reset_ms: _containers.RepeatedScalarFieldContainer[float]
    at: _containers.RepeatedScalarFieldContainer[float]
    excess: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, flags: _Optional[_Iterable[int]] = ..., remaining: _Optional[_Iterable[float]] = ..., wait_ms: _Optional[_Iterable[float]] = ..., reset_ms: _Optional[_Iterable[float]] = ..., at: _Optional[_Iterable[float]] = ..., excess: _Optional[_Iterable[float]] = ...) -> None: ...

class GateRequest(_message.Message):
    __slots__ = ("inputs", "policies", "headers")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.ScalarMap[str, str]
    policies: _containers.RepeatedScalarFieldContainer[str]
    headers: str
    def __init__(self, inputs: _Optional[_Mapping[str, str]] = ..., policies: _Optional[_Iterable[str]] = ..., headers: _Optional[str] = ...) -> None: ...

class GateAnswer(_message.Message):
    __slots__ = ("status", "message", "headers", "retry_after_ms", "allowed_by", "denied_by", "banned")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_BY_FIELD_NUMBER: _ClassVar[int]
    DENIED_BY_FIELD_NUMBER: _ClassVar[int]
    BANNED_FIELD_NUMBER: _ClassVar[int]
    status: int
    message: str
    headers: _containers.ScalarMap[str, str]
    retry_after_ms: float
    allowed_by: _containers.RepeatedScalarFieldContainer[str]
    denied_by: str
    banned: KeyId
    def __init__(self, status: _Optional[int] = ..., message: _Optional[str] = ..., headers: _Optional[_Mapping[str, str]] = ..., retry_after_ms: _Optional[float] = ..., allowed_by: _Optional[_Iterable[str]] = ..., denied_by: _Optional[str] = ..., banned: _Optional[_Union[KeyId, _Mapping]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("id", "acquire", "gate")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    id: int
    acquire: AcquireRequest
    gate: GateRequest
    def __init__(self, id: _Optional[int] = ..., acquire: _Optional[_Union[AcquireRequest, _Mapping]] = ..., gate: _Optional[_Union[GateRequest, _Mapping]] = ...) -> None: ...

class Calls(_message.Message):
    __slots__ = ("calls", "cancelled")
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    cancelled: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ..., cancelled: _Optional[_Iterable[int]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("id", "decision", "gate", "fault")
    ID_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    id: int
    decision: AcquireResponse
    gate: GateAnswer
    fault: Fault
    def __init__(self, id: _Optional[int] = ..., decision: _Optional[_Union[AcquireResponse, _Mapping]] = ..., gate: _Optional[_Union[GateAnswer, _Mapping]] = ..., fault: _Optional[_Union[Fault, _Mapping]] = ...) -> None: ...

class Answers(_message.Message):
    __slots__ = ("answers", "held")
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    held: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ..., held: _Optional[_Iterable[int]] = ...) -> None: ...

class SyncRequest(_message.Message):
    __slots__ = ("id", "batch", "report", "tickets", "calls", "client", "not_after")
    ID_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    TICKETS_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    NOT_AFTER_FIELD_NUMBER: _ClassVar[int]
    id: int
    batch: Batch
    report: ReportRequest
    tickets: Tickets
    calls: Calls
    client: str
    not_after: float
    def __init__(self, id: _Optional[int] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., report: _Optional[_Union[ReportRequest, _Mapping]] = ..., tickets: _Optional[_Union[Tickets, _Mapping]] = ..., calls: _Optional[_Union[Calls, _Mapping]] = ..., client: _Optional[str] = ..., not_after: _Optional[float] = ...) -> None: ...

class Fleet(_message.Message):
    __slots__ = ("size", "index", "processes")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    size: int
    index: int
    processes: int
    def __init__(self, size: _Optional[int] = ..., index: _Optional[int] = ..., processes: _Optional[int] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class RuleChanges(_message.Message):
    __slots__ = ("rules", "overrides")
    RULES_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    rules: str
    overrides: _containers.RepeatedCompositeFieldContainer[OverrideChanges]
    def __init__(self, rules: _Optional[str] = ..., overrides: _Optional[_Iterable[_Union[OverrideChanges, _Mapping]]] = ...) -> None: ...

class OverrideChanges(_message.Message):
    __slots__ = ("rule", "overrides")
    RULE_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    rule: str
    overrides: str
    def __init__(self, rule: _Optional[str] = ..., overrides: _Optional[str] = ...) -> None: ...

class SyncResponse(_message.Message):
    __slots__ = ("id", "verdicts", "report", "fault", "rules", "rule_changes", "rules_digest", "fleet", "move", "breakers", "complete", "rules_revision", "crowded", "bans", "pauses", "reset_key", "time", "takes_tickets", "turns", "summary", "answers")
    ID_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    RULE_CHANGES_FIELD_NUMBER: _ClassVar[int]
    RULES_DIGEST_FIELD_NUMBER: _ClassVar[int]
    FLEET_FIELD_NUMBER: _ClassVar[int]
    MOVE_FIELD_NUMBER: _ClassVar[int]
    BREAKERS_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    RULES_REVISION_FIELD_NUMBER: _ClassVar[int]
    CROWDED_FIELD_NUMBER: _ClassVar[int]
    BANS_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    RESET_KEY_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    TAKES_TICKETS_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    id: int
    verdicts: Verdicts
    report: ReportResponse
    fault: Fault
    rules: str
    rule_changes: RuleChanges
    rules_digest: str
    fleet: Fleet
    move: bool
    breakers: _containers.RepeatedCompositeFieldContainer[BreakerState]
    complete: bool
    rules_revision: float
    crowded: bool
    bans: _containers.RepeatedCompositeFieldContainer[Ban]
    pauses: _containers.RepeatedCompositeFieldContainer[Ban]
    reset_key: Check
    time: float
    takes_tickets: bool
    turns: Turns
    summary: _summary_pb2.Summary
    answers: Answers
    def __init__(self, id: _Optional[int] = ..., verdicts: _Optional[_Union[Verdicts, _Mapping]] = ..., report: _Optional[_Union[ReportResponse, _Mapping]] = ..., fault: _Optional[_Union[Fault, _Mapping]] = ..., rules: _Optional[str] = ..., rule_changes: _Optional[_Union[RuleChanges, _Mapping]] = ..., rules_digest: _Optional[str] = ..., fleet: _Optional[_Union[Fleet, _Mapping]] = ..., move: _Optional[bool] = ..., breakers: _Optional[_Iterable[_Union[BreakerState, _Mapping]]] = ..., complete: _Optional[bool] = ..., rules_revision: _Optional[float] = ..., crowded: _Optional[bool] = ..., bans: _Optional[_Iterable[_Union[Ban, _Mapping]]] = ..., pauses: _Optional[_Iterable[_Union[Ban, _Mapping]]] = ..., reset_key: _Optional[_Union[Check, _Mapping]] = ..., time: _Optional[float] = ..., takes_tickets: _Optional[bool] = ..., turns: _Optional[_Union[Turns, _Mapping]] = ..., summary: _Optional[_Union[_summary_pb2.Summary, _Mapping]] = ..., answers: _Optional[_Union[Answers, _Mapping]] = ...) -> None: ...
