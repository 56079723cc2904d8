"""Programs that fork, stall or exit, each for a process of its own: `programs.py NAME ADDRESS`."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading

from rig import PATIENCE_MS, lease, until

import weir

name, address = sys.argv[1:3]
client = weir.connect(address, deadline_ms=1000 if name == "stall" else PATIENCE_MS, connect_timeout_ms=PATIENCE_MS)


def client_id():
    return client._runtime._core.link.client


def fork(child):
    """The child ends as a script does, with its exit handlers and finalizers."""
    if (pid := os.fork()) == 0:
        child()
        gc.collect()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0


def fork_under_load():
    permit, parent_id = client.permit("jobs", name), client_id()
    stop, counts = threading.Event(), [lease(client, "roomy", name)]

    def load(rule):
        while not stop.is_set():
            decision = client.acquire(rule, name)
            counts.append(int(rule == "roomy") if decision and not decision.degraded else None)

    def child():
        assert client._runtime.spend("roomy", name, 1) is None
        permit.release()
        assert all(client.acquire("roomy", name) for _ in range(100))
        assert not asyncio.run(client.aio.permit("jobs", name)) and client_id() != parent_id

    threads = [threading.Thread(target=load, args=[rule], daemon=True) for rule in ("roomy", "exact", "exact")]
    for thread in threads:
        thread.start()
    for _ in range(5):
        fork(child)
    stop.set()
    for thread in threads:
        thread.join()
    assert client.peek("jobs", name).used == 1 and client_id() == parent_id
    print(sum(counts) + 5 * 100)


def work(_):
    with client.permit("jobs", name, max_wait_ms=PATIENCE_MS):
        decision = client.acquire("login", name)
    return decision.allowed, decision.degraded


def pool():
    with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as workers:
        assert sorted(workers.map(work, range(6))) == [(False, False)] * 3 + [(True, False)] * 3


def fork_in_an_outage():
    assert client.acquire("login", "spent", cost=3)
    print("connected", flush=True)
    until(lambda: client.peek("login").degraded)
    assert client.acquire("tokens", name, cost=10)

    def child():
        assert not client.acquire("login", "spent") and client.acquire("tokens", name)
        print("forked", flush=True)
        until(lambda: not client.peek("login").degraded)

    fork(child)
    until(lambda: not client.peek("login").degraded)


def stall():
    """The test stops this process for longer than the deadline."""
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())

    async def load():
        while not stop.is_set():
            assert not (await client.aio.acquire("exact", name)).degraded

    async def main():
        print("started", flush=True)
        await asyncio.gather(*(load() for _ in range(2000)))

    asyncio.run(main())


def leave_open():
    assert client.permit("jobs", name)
    print(lease(client, "roomy", name))


globals()[name]()
