"""A client of Weir, the rate limiter and circuit breaker for a fleet.

client = weir.connect("127.0.0.1:50051")
if client.acquire("login", "alice").allowed: ...
"""

from ._connect import connect, connect_async
from ._network import Tls
from .client import AsyncClient, Client
from .decision import Check, Decision
from .errors import RefusedError, WeirError
from .held import GateAnswer, Permit
from .protect import Failure, ProtectedCall, current_call

__all__ = [
    "AsyncClient",
    "Check",
    "Client",
    "Decision",
    "Failure",
    "GateAnswer",
    "Permit",
    "ProtectedCall",
    "RefusedError",
    "Tls",
    "WeirError",
    "connect",
    "connect_async",
    "current_call",
]
