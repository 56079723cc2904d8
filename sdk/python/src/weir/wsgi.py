"""Applies the gateway policies to a WSGI application, such as one of Flask or Django."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from http.client import responses
from typing import TYPE_CHECKING, Any

from ._input import invalid
from ._middleware import MiddlewareOptions, Request, Settings, added_headers, encode_path, refusal, sender_value
from .client import Client
from .held import GateAnswer

if TYPE_CHECKING:
    from typing_extensions import Unpack

App = Callable[[Any, Any], Iterable[bytes]]


class WeirMiddleware:
    """Its functions are given the environ. The application finds the decision in `weir.decision`."""

    def __init__(self, app: App, client: Client, **options: Unpack[MiddlewareOptions]) -> None:
        if not isinstance(client, Client):
            raise invalid("client must be a client of weir.connect")
        self.app = app
        self._client = client
        self._settings = Settings(options)

    def __call__(self, environ: Request, start_response: Callable[..., Any]) -> Iterable[bytes]:
        if self._settings.skip and self._settings.skip(environ):
            return self.app(environ, start_response)
        answer = self._gate(environ)
        if not answer.allowed:
            headers, body = refusal(answer)
            start_response(f"{answer.status} {responses.get(answer.status, 'Refused')}", headers)
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

        def start_with_headers(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            return start_response(status, [*headers, *added_headers(answer, (name for name, _ in headers))], *error)

        environ["weir.decision"] = answer.decision
        try:
            response = self.app(environ, start_with_headers)
        except BaseException:
            answer.release()
            raise
        # A wrapper would hide a file from the server's sendfile.
        return _Releasing(response, answer) if answer._holdings else response

    def _gate(self, environ: Request) -> GateAnswer:
        options: dict[str, Any] = dict(self._settings.fixed)
        for option, function in self._settings.functions.items():
            options[option] = sender_value(option, function(environ))
        headers = {}
        for variable, value in environ.items():
            if variable.startswith(("HTTP_", "CONTENT_")):
                # WSGI writes `-` as `_`, and a policy may name a header with either.
                name = variable.removeprefix("HTTP_")
                headers[name] = headers[name.replace("_", "-")] = value
        path = encode_path((environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")).encode("latin-1", "replace"))
        address = environ.get("REMOTE_ADDR") or None
        return self._client.gate(environ["REQUEST_METHOD"], path, address=address, headers=headers, **options)


class _Releasing:
    """A response's body. The server closes it when the response has ended, or its caller has gone."""

    def __init__(self, body: Iterable[bytes], answer: GateAnswer) -> None:
        self._body, self._answer = body, answer

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def close(self) -> None:
        try:
            if close := getattr(self._body, "close", None):
                close()
        finally:
            self._answer.release()
