import asyncio
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import lease, until

import weir
from weir import Check


def test_a_limit_admits_and_then_refuses(client, key):
    decisions = [client.acquire("login", key) for _ in range(4)]
    assert [bool(d) for d in decisions] == [True, True, True, False]
    assert (decisions[3].reason, decisions[3].degraded) == ("over-limit", False)
    assert 0 < decisions[3].retry_after_ms <= 3_600_000
    assert client.acquire("login", key, cost=4).retry_after_ms is None
    assert client.reset("login", key)
    assert client.acquire("login", key).remaining == 2


def test_several_checks_are_charged_together_or_not_at_all(client, key):
    refused = client.acquire_all([Check("tokens", key, 10), Check("login", key, 4)])
    assert (refused.allowed, refused.rule, len(refused.checks)) == (False, "login", 2)
    assert client.peek("tokens", key).used == 0


def test_a_decision_settles_once_even_as_a_copy(client, key):
    decision = client.acquire("tokens", key, cost=2000, plan="pro")
    copy = pickle.loads(pickle.dumps(decision))
    assert client.settle(decision, 640)
    assert not client.settle(copy, 0)
    assert client.peek("tokens", key, plan="pro").remaining == 5000 - 640
    with pytest.raises(weir.WeirError, match="already settled"):
        client.settle(decision, 0)


BAD_CALLS = {
    "long key": (lambda c: c.acquire("login", "k" * 1025), "invalid-argument"),
    "long in UTF-16": (lambda c: c.acquire("login", "\U0001f600" * 513), "invalid-argument"),
    "lone surrogate": (lambda c: c.acquire("login", "\udc80"), "invalid-argument"),
    "key of another type": (lambda c: c.acquire("login", []), "invalid-argument"),
    "fractional cost": (lambda c: c.acquire("login", cost=1.5), "invalid-argument"),
    "negative cost": (lambda c: c.acquire("roomy", "leased", cost=-1), "invalid-argument"),
    "NaN wait": (lambda c: c.acquire("login", max_wait_ms=float("nan")), "invalid-argument"),
    "unknown option": (lambda c: c.acquire("roomy", "leased", costs=2), "invalid-argument"),
    "no checks": (lambda c: c.acquire_all([]), "invalid-argument"),
    "permit of a rate": (lambda c: c.permit("login"), "invalid-argument"),
    "unknown rule": (lambda c: c.acquire_all([Check("login"), Check("absent")]), "unknown-rule"),
    "unknown breaker": (lambda c: c.protect("absent", print, fallback=print), "unknown-rule"),
    "unknown policy": (lambda c: c.gate("GET", "/", policy="absent"), "unknown-rule"),
}


def test_bad_input_fails_only_its_own_call_with_or_without_a_node(connect, own_node):
    def codes():
        errors = {name: pytest.raises(weir.WeirError, call, client) for name, (call, _) in BAD_CALLS.items()}
        return {name: error.value.code for name, error in errors.items()}

    client = connect(own_node.address)
    lease(client, "roomy", "leased")
    expected = {name: code for name, (_, code) in BAD_CALLS.items()}
    assert codes() == expected
    assert pytest.raises(weir.WeirError, client.acquire, "tokens", plan="absent").value.code == "unknown-rule"
    assert (client.peek("login").used, client.peek("login").degraded) == (0, False)
    own_node.close()
    assert client.peek("login").degraded
    assert codes() == expected


@pytest.mark.parametrize(
    "options", [{"deadline": 1}, {"on_failure": "open"}, {"token": "a\nb"}, {"tls": weir.Tls("absent")}]
)
def test_connect_names_a_bad_option(node, options):
    with pytest.raises(weir.WeirError, match=next(iter(options))):
        weir.connect(node.address, **options)


def test_a_closed_client_takes_no_call(client, key):
    lease(client, "roomy", key)
    client.close()
    assert pytest.raises(weir.WeirError, client.acquire, "roomy", key).value.code == "closed"


def test_threads_spend_a_lease_and_each_token_is_accounted_for(node, connect, key):
    client = connect()
    with ThreadPoolExecutor(8) as pool:
        assert (
            sum(pool.map(lambda _: sum(client.acquire("counted", key).allowed for _ in range(5000)), range(8)))
            == 40_000
        )
    client.close()
    witness = connect()
    until(lambda: witness.peek("counted", key).used == 40_000)
    until(lambda: node.metric('weir_decisions_total{rule="counted",outcome="allowed"') == 40_000)


def test_an_overloaded_lease_keeps_within_the_limit(connect, key):
    clients, began, allowed = [connect(), connect()], time.monotonic(), [0, 0]
    while min(allowed) < 300:
        for index, client in enumerate(clients):
            allowed[index] += client.acquire("tight", key).allowed
        assert time.monotonic() - began < 30
    assert sum(allowed) <= 100 + 1000 * (time.monotonic() - began)


def test_a_permit_is_held_for_its_block(client, key):
    with pytest.raises(ZeroDivisionError), client.permit("jobs", key):
        with pytest.raises(weir.RefusedError, match="over-limit"), client.permit("jobs", key):
            pytest.fail("a refused permit ran its block")
        raise ZeroDivisionError
    assert client.peek("jobs", key).used == 0


def test_close_releases_permits_and_refuses_those_that_wait(connect, key):
    client = connect()
    held = client.permit("jobs", key)

    async def main():
        waiting = asyncio.create_task(client.aio.permit("jobs", key, max_wait_ms=60_000))
        await asyncio.sleep(0)
        await client.aio.peek("jobs", key)
        await client.aio.close()
        return await waiting

    assert held and not asyncio.run(main())
    assert connect().peek("jobs", key).used == 0


@pytest.mark.parametrize("turns", [1, 2, 20, 2000])
def test_a_cancelled_task_is_not_charged(client, key, turns):
    async def main():
        tasks = [asyncio.create_task(client.aio.acquire("exact", key)) for _ in range(50)]
        for _ in range(turns):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        return sum(isinstance(end, weir.Decision) for end in await asyncio.gather(*tasks, return_exceptions=True))

    admitted = asyncio.run(main())
    until(lambda: client.peek("exact", key).used == admitted)


def test_a_cancelled_wait_leaves_the_line(client, key):
    async def main():
        async with client.aio.permit("jobs", key):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.aio.permit("jobs", key, max_wait_ms=60_000), 0.05)
        async with client.aio.permit("jobs", key, max_wait_ms=20_000) as permit:
            assert permit.used == 1

    asyncio.run(main())


def test_a_burst_is_not_an_outage(connect):
    client = connect(deadline_ms=2000).aio

    async def main():
        return await asyncio.gather(*(client.acquire("exact", f"burst-{i}") for i in range(100_000)))

    assert sum(d.allowed and not d.degraded for d in asyncio.run(main())) == 100_000


def test_an_outage_keeps_the_limit_and_is_written_back(connect, own_node):
    client = connect(own_node.address)
    assert client.acquire("slow")
    own_node.close()
    assert client.settle(client.acquire("tokens", "a", cost=900), 400)
    assert client.settle(client.acquire("tokens", "a", cost=100), 600)
    assert not client.acquire("tokens", "a")
    assert all(client.acquire("login", f"user-{i}") for i in range(1000))
    with client.permit("jobs"):
        assert not client.permit("jobs")
    assert client.permit("jobs")
    assert client.acquire("slow", max_wait_ms=20_000)
    own_node.start()
    witness = connect(own_node.address)
    until(lambda: witness.peek("tokens", "a").used == 1000)
    until(lambda: witness.peek("login", "user-0").used == witness.peek("login", "user-999").used == 1)
    until(lambda: witness.peek("jobs").used == 1)
