"""What a caller asks, and what it is told."""

from __future__ import annotations

from dataclasses import dataclass, field

from ._input import check_count, check_text


@dataclass(slots=True)
class Check:
    """One limit to take `cost` tokens from."""

    rule: str
    key: str = ""
    cost: int = 1
    plan: str | None = None
    limit: int | None = None
    anchor: str | None = None
    tenant: str | None = None
    priority: str | None = None

    def __post_init__(self) -> None:
        check_text(self.rule, "rule")
        check_text(self.key, "key")
        check_count(self.cost, "cost")
        if self.plain:
            return
        if self.limit is not None:
            check_count(self.limit, "limit")
        for name in ("plan", "anchor", "tenant", "priority"):
            if (value := getattr(self, name)) is not None:
                check_text(value, name)

    @property
    def plain(self) -> bool:
        """It has nothing but a rule, a key and a cost."""
        return self.limit is None and self.plan is self.anchor is self.tenant is self.priority is None


@dataclass(slots=True)
class Decision:
    """The answer to a call. It is true if the call is allowed, and may be pickled and settled elsewhere."""

    allowed: bool
    rule: str
    key: str
    reason: str
    """allowed, over-limit, paused, exceeds-capacity, shadow or unavailable."""
    limit: int
    used: int
    remaining: int
    retry_after_ms: int | None
    """0 if allowed, and None if the call can never pass."""
    reset_ms: int
    """Until the key is back to its full allowance."""
    degraded: bool
    """It was made without the store."""
    cost: int
    charged_at: float = 0
    """When the store charged it, on its own clock; 0 if it did not."""
    id: int = field(default=0, repr=False)
    """Tells it from other decisions with the same key and time. 0 if nothing was charged."""
    decided_at: float = field(default=0, repr=False)
    """Of a degraded decision, in Unix ms."""
    terms: Check | None = field(default=None, repr=False)
    """The check, if it had a plan, limit, anchor, tenant or priority."""
    crossed: tuple[str, ...] = ()
    """The `notifyAt` marks that this call passed."""
    checks: tuple[Decision, ...] = ()
    """Of several checks: each one's own decision."""
    _settled: bool = field(default=False, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(slots=True)
class Verdict:
    """What the policies say of an inbound request."""

    status: int = 200
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    """For the response, whether it is allowed or not."""
    retry_after_ms: int | None = None
    decision: Decision | None = None
    """None if no limit was asked."""

    @property
    def allowed(self) -> bool:
        return self.status == 200

    def __bool__(self) -> bool:
        return self.allowed
