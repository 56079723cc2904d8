"""Makes clients."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from ._core.core import Core, Settings
from ._input import MAX_TEXT, check_amount, check_choice, check_options, check_text, invalid, parse_address, quote
from ._network import Tls
from ._runtime import Runtime
from .client import AsyncClient, Client

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A client's id is its name, `#` and a UUID.
MAX_NAME = MAX_TEXT // 4


class ConnectOptions(TypedDict, total=False):
    deadline_ms: float
    connect_timeout_ms: float
    on_failure: Literal["allow", "deny", "local"]
    name: str | None
    token: str | None
    tls: Tls | bool | None


def connect(addresses: str | Sequence[str], **options: Unpack[ConnectOptions]) -> Client:
    """Waits for a node. If none answers in time, it logs a warning and returns a client that keeps trying."""
    runtime, timeout_ms = _prepare(addresses, options)
    try:
        runtime.wait(Core.connect, timeout_ms)
    except BaseException:
        runtime.post(Core.close)
        raise
    return Client(runtime)


async def connect_async(addresses: str | Sequence[str], **options: Unpack[ConnectOptions]) -> AsyncClient:
    """As `connect`, without blocking the event loop."""
    runtime, timeout_ms = _prepare(addresses, options)
    try:
        await runtime.wait_async(Core.connect, timeout_ms)
    except BaseException:
        runtime.post(Core.close)
        raise
    return AsyncClient(runtime)


def _prepare(addresses: str | Sequence[str], options: ConnectOptions) -> tuple[Runtime, float]:
    check_options(options, ConnectOptions.__annotations__)
    listed = addresses.split(",") if isinstance(addresses, str) else addresses
    if not isinstance(listed, Sequence) or not listed:
        raise invalid(f"addresses must be a string or a list of them, not {quote(addresses)}")
    for address in listed:
        parse_address(address)
    deadline_ms, timeout_ms = options.get("deadline_ms", 250), options.get("connect_timeout_ms", 2000)
    check_amount(deadline_ms, "deadline_ms", least=1)
    check_amount(timeout_ms, "connect_timeout_ms")
    on_failure = options.get("on_failure", "allow")
    check_choice(on_failure, "on_failure", ("allow", "deny", "local"))
    name, token, tls = options.get("name"), options.get("token"), options.get("tls")
    if name is not None:
        check_text(name, "name")
        if len(name) > MAX_NAME:
            raise invalid(f"name has {len(name)} characters; the most is {MAX_NAME}")
    if token is not None and not (isinstance(token, str) and re.fullmatch(r"[!-~]*", token)):
        raise invalid("token must be a string of printable ASCII, with no spaces")
    if not isinstance(tls, Tls | bool | None):
        raise invalid(f"tls must be True or a weir.Tls, not {quote(tls)}")
    tls = Tls() if tls is True else tls or None
    if tls:
        tls.context()

    def name_now() -> str:
        return name or f"{socket.gethostname()}:{os.getpid()}"

    return Runtime(Settings([a.strip() for a in listed], deadline_ms, on_failure, name_now), token, tls), timeout_ms
