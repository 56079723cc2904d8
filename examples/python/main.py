"""Makes COUNT calls through Weir, and prints how they ended as JSON. WEIR_TOKEN gives a bearer token."""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from urllib.request import urlopen

import grpc

from client import Client, RefusedError
from lease import Lease


def limit(client: Client, rule: str, key: str, count: int) -> Iterator[str]:
    for _ in range(count):
        yield "allowed" if client.acquire(rule, key) else "refused"


def lease(client: Client, rule: str, key: str, count: int) -> Iterator[str]:
    held = Lease(client, rule, key)
    for _ in range(count):
        allowed, local = held.take()
        yield "allowed" if allowed else "refused"
        if local:
            yield "local"
        time.sleep(0.001)
    held.release()


def protect(client: Client, breaker: str, url: str, count: int) -> Iterator[str]:
    for _ in range(count):
        try:
            with client.protect(breaker):
                urlopen(url, timeout=30).close()
            yield "succeeded"
        except RefusedError:
            yield "refused"
        except OSError:
            yield "failed"


def main() -> None:
    commands = {"limit": limit, "lease": lease, "protect": protect}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("command", choices=commands)
    parser.add_argument("name", help="a rule, or for protect a breaker")
    parser.add_argument("target", help="a key, or for protect a URL")
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    with grpc.insecure_channel(args.address) as channel:
        client = Client(channel, deadline=5, token=os.environ.get("WEIR_TOKEN"))
        try:
            print(json.dumps(Counter(commands[args.command](client, args.name, args.target, args.count))))
        except grpc.RpcError as error:
            parser.exit(1, f"{error.code().name}: {error.details()}\n")


if __name__ == "__main__":
    main()
