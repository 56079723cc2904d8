import asyncio

import pytest
from rig import until

import weir


def fail():
    raise ConnectionError


def reason(failure):
    return failure.reason


def test_failures_open_the_breaker_for_other_clients(connect, key):
    one, other = connect(), connect()
    for _ in range(2):
        pytest.raises(ConnectionError, one.protect, "payments", fail, key=key)
    until(lambda: other.breaker_state("payments", key) == "open")
    error = pytest.raises(weir.RefusedError, other.protect, "payments", pytest.fail, key=key).value
    assert error.code == "breaker-open" and error.retry_after_ms > 0
    assert other.protect("payments", lambda: "paid", key=f"not-{key}") == "paid"


def test_a_decorator_takes_plain_and_async_functions(client, key):
    protect = client.protect("payments", key=lambda host, **_: host, fallback=reason)

    @protect
    def charge(host, amount):
        return 100 // amount

    @protect
    async def charge_async(host, amount):
        return 100 // amount

    assert (charge(key, amount=4), asyncio.run(charge_async(key, amount=5))) == (25, 20)
    assert (charge(key, amount=0), asyncio.run(charge_async(key, amount=0))) == ("failed", "failed")
    until(lambda: client.breaker_state("payments", key) == "open")
    assert (charge(key, amount=1), charge.__name__) == ("breaker-open", "charge")


def test_the_caller_says_what_a_failure_is(client, key):
    for _ in range(3):
        with pytest.raises(ConnectionError):
            client.protect("payments", fail, key=key, is_failure=lambda _: False, fallback=reason)
    for _ in range(2):
        assert client.protect("payments", lambda: 503, key=key, is_failure_result=lambda status: status > 499) == 503
    until(lambda: client.breaker_state("payments", key) == "open")


def test_a_timeout_cancels_an_async_function(client, key):
    async def main():
        cancelled = asyncio.Event()

        async def hang():
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        assert await client.aio.protect("timed", hang, key=key, fallback=reason) == "timeout"
        await cancelled.wait()

    asyncio.run(main())
    until(lambda: client.breaker_state("timed", key) == "open")


def test_a_plain_function_that_hangs_counts_as_failed_before_it_ends(client, key):
    assert client.protect("timed", lambda: until(lambda: client.breaker_state("timed", key) == "open"), key=key)


def test_a_cancelled_call_counts_as_nothing_and_frees_its_permit(client, key):
    async def main():
        for name in ("model", "payments", "payments", "payments"):
            started = asyncio.Event()
            work = client.aio.protect(
                name, lambda s=started: s.set() or asyncio.sleep(60), key=key, fallback=pytest.fail
            )
            task = asyncio.create_task(work)
            await started.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert client.protect("payments", lambda: "paid", key=key) == "paid"
    until(lambda: client.peek("jobs", key).used == 0)


def test_a_breakers_limit_and_permit_apply(client, key):
    def work():
        assert client.settle(weir.current_call().decision, 600)
        return client.protect("model", pytest.fail, key=key, fallback=reason)

    assert client.protect("model", work, key=key, cost=100) == "bulkhead-full"
    until(lambda: client.peek("jobs", key).used == 0)
    assert client.protect("model", pytest.fail, key=key, cost=401, fallback=reason) == "over-limit"
    assert client.peek("tokens", key).used == 600
