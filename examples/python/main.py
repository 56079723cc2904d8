"""Takes a limit and protects a call. Start a node with `make run`, then: python examples/python/main.py [ADDRESS]"""

import sys

import weir

client = weir.connect(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051")


@client.protect("payments", fallback=lambda failure: f"pay later: {failure.reason}")
def charge(order: str) -> str:
    return f"{order} is paid"


for _ in range(6):
    decision = client.acquire("login", "alice")
    print("allowed" if decision.allowed else f"refused: retry in {decision.retry_after_ms} ms")

print(charge("order 7"))
