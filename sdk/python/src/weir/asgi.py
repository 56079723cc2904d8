"""Applies the gateway policies to an ASGI application, such as one of FastAPI, Starlette or Django."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from ._input import invalid
from ._middleware import MiddlewareOptions, Request, Settings, added_headers, encode_path, refusal, sender_value
from .client import AsyncClient, Client
from .held import GateAnswer
from .protect import awaited

if TYPE_CHECKING:
    from typing_extensions import Unpack

Receive = Callable[[], Awaitable[Request]]
Send = Callable[[Request], Awaitable[None]]
App = Callable[[Request, Receive, Send], Awaitable[None]]

RESPONSE_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class WeirMiddleware:
    """Its functions are given the scope, and may be async. The application finds the decision in `weir.decision`."""

    def __init__(self, app: App, client: Client | AsyncClient, **options: Unpack[MiddlewareOptions]) -> None:
        if not isinstance(client, Client | AsyncClient):
            raise invalid("client must be a client of weir.connect or weir.connect_async")
        self.app = app
        self._client = client.aio if isinstance(client, Client) else client
        self._settings = Settings(options)

    async def __call__(self, scope: Request, receive: Receive, send: Send) -> None:
        skip = self._settings.skip
        if scope["type"] not in ("http", "websocket") or (skip and await awaited(skip(scope))):
            await self.app(scope, receive, send)
            return
        answer = await self._gate(scope)
        if not answer.allowed:
            await _refuse(scope, send, answer)
            return

        async def send_with_headers(message: Request) -> None:
            if message["type"] in RESPONSE_STARTS:
                own = list(message.get("headers", ()))
                added = added_headers(answer, (name.decode("latin-1") for name, _ in own))
                message = {**message, "headers": own + _encode(added)}
            await send(message)
            # Background tasks run after this, and are no part of the response.
            if message["type"] == "http.response.body" and not message.get("more_body"):
                answer.release()

        scope["weir.decision"] = answer.decision
        try:
            await self.app(scope, receive, send_with_headers)
        finally:
            answer.release()

    async def _gate(self, scope: Request) -> GateAnswer:
        options: dict[str, Any] = dict(self._settings.fixed)
        for option, function in self._settings.functions.items():
            options[option] = sender_value(option, await awaited(function(scope)))
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}\n{value}" if name in headers else value
        path = _path(scope)
        address = peer[0] if (peer := scope.get("client")) else None
        return await self._client.gate(scope.get("method", "GET"), path, address=address, headers=headers, **options)


def _path(scope: Request) -> str:
    """The full path, spelt so that a policy matches wherever the application's router does."""
    path, root = scope["path"], scope.get("root_path", "").rstrip("/")
    if root and not f"{path}/".startswith(f"{root}/"):
        # A router takes a path with or without its root.
        path = root + path
    if path.endswith("\n"):
        # Some releases of Starlette ignore a last newline. A node reads a path both with and without a last `;`.
        path = path[:-1] + ";"
    return encode_path(path.encode(errors="replace"))


async def _refuse(scope: Request, send: Send, answer: GateAnswer) -> None:
    prefix = "websocket." if scope["type"] == "websocket" else ""
    if prefix and "websocket.http.response" not in (scope.get("extensions") or ()):
        await send({"type": "websocket.close", "code": 1013})
        return
    headers, body = refusal(answer)
    await send({"type": f"{prefix}http.response.start", "status": answer.status, "headers": _encode(headers)})
    await send({"type": f"{prefix}http.response.body", "body": body})


def _encode(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers]
