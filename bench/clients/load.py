"""Loads Weir's Python client, or the `limits` package on Redis, and prints what it counted as one line of JSON."""

import argparse
import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from typing import Any

import weir


@dataclass
class Counts:
    decisions: int = 0
    allowed: int = 0
    degraded: int = 0
    seconds: float = 0
    # When each admission was asked for and answered, in ms from the start.
    admitted: list[tuple[float, float]] = field(default_factory=list)


def limiter(args: argparse.Namespace) -> Callable[[str], Any]:
    """A function of the key, which gives a decision or a bool, or in asyncio mode an awaitable of one."""
    if args.side == "weir":
        client = weir.connect(args.address)
        return partial(client.acquire if args.mode == "threads" else client.aio.acquire, args.rule)
    import limits
    import limits.aio

    # A fixed window is the peer's cheapest strategy.
    item = limits.RateLimitItemPerMinute(args.limit)
    if args.mode == "threads":
        storage = limits.storage.RedisStorage(f"redis://{args.address}", max_connections=10_000)
        return partial(limits.strategies.FixedWindowRateLimiter(storage).hit, item, args.rule)
    uri = f"async+redis://{args.address}"
    aio = limits.aio.storage.RedisStorage(uri, implementation="redispy", max_connections=10_000)
    return partial(limits.aio.strategies.FixedWindowRateLimiter(aio).hit, item, args.rule)


def rounds(args: argparse.Namespace, caller: int, seconds: float, start: float) -> Iterator[Iterator[str]]:
    """A caller's keys until the time is up, a few at once, so that reading the clock is no part of the cost."""
    first = caller * args.keys // args.callers
    keys = cycle(args.names[first:] + args.names[:first])
    while time.monotonic() < start + seconds:
        yield islice(keys, 16)


def tally(counts: Counts, answers: list[Any]) -> None:
    counts.decisions += len(answers)
    if isinstance(answers[0], bool):
        counts.allowed += sum(answers)
    else:
        counts.allowed += sum([answer.allowed for answer in answers])
        counts.degraded += sum([answer.degraded for answer in answers])


def total(parts: list[Counts], start: float) -> Counts:
    sums = [sum(getattr(part, name) for part in parts) for name in ("decisions", "allowed", "degraded")]
    return Counts(sums[0], sums[1], sums[2], time.monotonic() - start)


def closed_loop(args: argparse.Namespace, ask: Callable[[str], Any], seconds: float) -> Counts:
    def caller(index: int) -> Counts:
        counts = Counts()
        for keys in rounds(args, index, seconds, start):
            tally(counts, [ask(key) for key in keys])
        return counts

    start = time.monotonic()
    with ThreadPoolExecutor(args.callers) as pool:
        return total(list(pool.map(caller, range(args.callers))), start)


async def closed_loop_async(args: argparse.Namespace, ask: Callable[[str], Awaitable[Any]], seconds: float) -> Counts:
    async def caller(index: int) -> Counts:
        counts = Counts()
        for keys in rounds(args, index, seconds, start):
            tally(counts, [await ask(key) for key in keys])
        return counts

    start = time.monotonic()
    return total(await asyncio.gather(*map(caller, range(args.callers))), start)


async def offer(args: argparse.Namespace) -> Counts:
    """Makes calls evenly, whether or not the earlier ones have their answers."""
    client = await weir.connect_async(args.address)
    counts = Counts(seconds=args.seconds)
    start = args.start / 1000
    due = 0

    async def caller() -> None:
        nonlocal due
        while due > 0:
            due -= 1
            asked = time.time() - start
            decision = await client.acquire(args.rule, "shared")
            counts.decisions += 1
            counts.allowed += decision.allowed
            counts.degraded += decision.degraded
            if decision.allowed:
                counts.admitted.append((asked * 1000, (time.time() - start) * 1000))

    tasks: list[asyncio.Task[None]] = []
    offered = 0
    await asyncio.sleep(start - time.time())
    while (elapsed := time.time() - start) < args.seconds:
        new = max(0, int(elapsed * args.rate) - offered)
        offered += new
        due += new
        # A task for each call would cost more than the call, so another starts only while all are waiting.
        while due > 0:
            tasks.append(asyncio.create_task(caller()))
            await asyncio.sleep(0)
        await asyncio.sleep(0.001)
    await asyncio.gather(*tasks)
    await client.close()
    return counts


async def measure_async(args: argparse.Namespace) -> Counts:
    ask = limiter(args)
    await closed_loop_async(args, ask, args.warm)
    return await closed_loop_async(args, ask, args.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["weir", "peer"], default="weir")
    parser.add_argument("--mode", choices=["threads", "asyncio"], default="threads")
    parser.add_argument("--address", required=True)
    parser.add_argument("--rule", required=True)
    for name in ("limit", "keys", "callers"):
        parser.add_argument(f"--{name}", type=int, default=1)
    for name in ("warm", "seconds", "rate", "start"):
        parser.add_argument(f"--{name}", type=float, default=0)
    args = parser.parse_args()
    args.names = [f"key-{index}" for index in range(args.keys)]
    if args.rate:
        counts = asyncio.run(offer(args))
    elif args.mode == "asyncio":
        counts = asyncio.run(measure_async(args))
    else:
        ask = limiter(args)
        closed_loop(args, ask, args.warm)
        counts = closed_loop(args, ask, args.seconds)
    print(json.dumps(vars(counts)))


if __name__ == "__main__":
    main()
