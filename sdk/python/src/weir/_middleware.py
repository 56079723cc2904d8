"""What the ASGI and the WSGI middleware have in common."""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, TypedDict
from urllib.parse import quote_from_bytes

from ._input import check_function, check_options
from ._options import HeaderStyle, policies
from .held import GateAnswer

Request = MutableMapping[str, Any]
"""An ASGI scope or a WSGI environ."""

SENDER_OPTIONS = ("user", "api_key", "tenant", "priority")


class MiddlewareOptions(TypedDict, total=False):
    policy: str | Sequence[str] | None
    header_style: HeaderStyle
    user: Callable[[Any], Any] | None
    api_key: Callable[[Any], Any] | None
    tenant: str | Callable[[Any], Any] | None
    priority: str | Callable[[Any], Any] | None
    skip: Callable[[Any], Any] | None


class Settings:
    def __init__(self, options: MiddlewareOptions) -> None:
        check_options(options, MiddlewareOptions.__annotations__)
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        policies(given.get("policy"), given.get("header_style", "ietf"))
        for name in ("user", "api_key", "skip"):
            if name in given:
                check_function(given[name], name)
        self.skip = given.pop("skip", None)
        self.functions = {name: given.pop(name) for name in SENDER_OPTIONS if callable(given.get(name))}
        self.fixed = given


def sender_value(name: str, value: object) -> str | None:
    """An application that knows of no user says so with an empty one, so that no header is read in its place."""
    if value is None:
        return "" if name in ("user", "api_key") else None
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def encode_path(path: bytes) -> str:
    """Policies match the path that the application routes by, which its server has decoded."""
    return quote_from_bytes(path, safe="/:@!$&'()*+,;=")


def added_headers(answer: GateAnswer, present: Iterable[str]) -> list[tuple[str, str]]:
    """The application's own headers win, but for the two that are lists."""
    taken = {name.lower() for name in present} - {"ratelimit", "ratelimit-policy"}
    return [(name, value) for name, value in answer.headers.items() if name not in taken]


def refusal(answer: GateAnswer) -> tuple[list[tuple[str, str]], bytes]:
    body = answer.message.encode()
    headers = [("content-type", "text/plain; charset=utf-8"), ("content-length", str(len(body)))]
    return [*headers, *answer.headers.items()], body
