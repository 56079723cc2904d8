"""Turns a call's options into what the core takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict

from ._core.table import KeyId
from ._input import MAX_CHECKS, check_amount, check_choice, check_count, check_options, check_text, invalid, quote
from .decision import Check, Decision

HeaderStyle = Literal["ietf", "legacy", "both", "none"]


class WaitOptions(TypedDict, total=False):
    tenant: str | None
    priority: str | None
    max_wait_ms: float | None


class PeekOptions(TypedDict, total=False):
    plan: str | None
    limit: int | None
    anchor: str | None
    tenant: str | None
    priority: str | None


class AcquireOptions(PeekOptions, total=False):
    max_wait_ms: float | None


class GateOptions(TypedDict, total=False):
    address: str | None
    """The socket's peer, with no port."""
    headers: Mapping[str, str] | None
    """A header that was sent more than once has a line for each value."""
    user: str | None
    api_key: str | None
    tenant: str | None
    priority: str | None
    policy: str | Sequence[str] | None
    header_style: HeaderStyle


def one(rule: str, key: str, cost: int, options: Any, peek: bool = False) -> tuple[Sequence[Check], bool, float | None]:
    if not options:
        return (Check(rule, key, cost),), peek, None
    check_options(options, (PeekOptions if peek else AcquireOptions).__annotations__)
    wait_ms = _wait_ms(options)
    return (Check(rule, key, cost, **options),), peek, wait_ms


def several(checks: Iterable[Check], options: Any, peek: bool = False) -> tuple[Sequence[Check], bool, float | None]:
    check_options(options, WaitOptions.__annotations__)
    wait_ms = _wait_ms(options)
    given = list(checks) if isinstance(checks, Iterable) else [None]
    if not 0 < len(given) <= MAX_CHECKS:
        raise invalid(f"a request has from 1 to {MAX_CHECKS} checks, not {len(given)}")
    copies = []
    for check in given:
        if not isinstance(check, Check):
            raise invalid(f"checks must be a list of weir.Check, not {quote(checks)}")
        # A copy is checked again, and cannot change while it waits.
        copies.append(replace(check, **{name: getattr(check, name) or value for name, value in options.items()}))
    return copies, peek, wait_ms


def key_id(name: str, key: str) -> KeyId:
    check_text(name, "name")
    check_text(key, "key")
    return name, key


def pause(rule: str, key: str, ms: float) -> tuple[KeyId, float]:
    check_amount(ms, "ms")
    return key_id(rule, key), ms


def settlement(decision: Decision, cost: int) -> tuple[Decision, int]:
    check_count(cost, "cost")
    if type(decision) is not Decision:
        raise invalid("settle takes a decision of acquire; a permit is released")
    Check(decision.rule, decision.key, decision.cost)
    check_amount(decision.charged_at, "the decision's charged_at", 2**53)
    return decision, cost


def policies(policy: object, style: object) -> list[str]:
    check_choice(style, "header_style", ("ietf", "legacy", "both", "none"))
    names: list[Any] = [] if policy is None else list(policy) if isinstance(policy, list | tuple) else [policy]
    if policy is not None and not names:
        raise invalid("policy names no policy; leave it out to apply all")
    for name in names:
        check_text(name, "policy")
    return names


def gate(method: str, path: str, options: GateOptions) -> tuple[dict[str, str], list[str], str]:
    check_options(options, GateOptions.__annotations__)
    style = options.get("header_style", "ietf")
    headers = options.get("headers") or {}
    if not isinstance(headers, Mapping):
        raise invalid(f"headers must be a mapping, not {quote(headers)}")
    # A visitor's header may not pose as one of the inputs that the application vouches for.
    inputs = {str(name).lower(): _text(value, name) for name, value in headers.items() if str(name)[:1] != ":"}
    inputs[":method"], inputs[":path"] = _text(method, "method"), _text(path, "path").partition("?")[0]
    for name in ("address", "user", "api_key", "tenant", "priority"):
        if (value := options.get(name)) is not None:
            inputs[":" + name.replace("_", "-")] = _text(value, name)
    return inputs, policies(options.get("policy"), style), style


def _text(value: object, name: str) -> str:
    """A visitor may have written it, so what is not valid UTF-8 is escaped and is no error."""
    if not isinstance(value, str):
        raise invalid(f"{name} must be a string, not {quote(value)}")
    return value if value.isascii() else value.encode(errors="backslashreplace").decode()


def _wait_ms(options: dict[str, Any]) -> float | None:
    wait_ms: float | None = options.pop("max_wait_ms", None)
    if wait_ms is not None:
        check_amount(wait_ms, "max_wait_ms")
    return wait_ms
