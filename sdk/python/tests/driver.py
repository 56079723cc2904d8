"""The driver that docs/conformance.md describes, on the asyncio client."""

import asyncio
import base64
import json
import os
import re
import sys
import threading

import weir
from weir import _connect
from weir._core.clock import Clock
from weir._core.core import Core
from weir._runtime import Runtime

MANUAL = os.environ.get("WEIR_DRIVER") == "manual"
FIELDS = "allowed rule key reason remaining retryAfterMs resetMs degraded cost chargedAt limit used crossed".split()


def write(**line):
    print(json.dumps(line), flush=True)


def snake(name):
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), name)


class Pipe:
    def __init__(self, number):
        self.number = number

    def send(self, message):
        write(stream=self.number, message=base64.b64encode(message).decode())

    def close(self):
        write(stream=self.number, closed=True)


class ManualRuntime(Runtime):
    """Its clock and its network are the harness's. It stands in for its own `Network`."""

    current = None
    time = 0
    streams = []
    thread = threading.Thread()

    def _open_core(self):
        ManualRuntime.current = self._network = self
        self._now = lambda: ManualRuntime.time
        return Core(self._settings, Clock(self._now, lambda: 1_800_000_000_000 + self._now(), lambda: 0.5), self.open)

    def open(self, address, stream):
        self.streams.append(stream)
        write(open=address)
        return Pipe(len(self.streams))

    def wake(self, *_):
        pass

    wake_in = stop = wake


def told_of(decision):
    told = {name: getattr(decision, snake(name)) for name in FIELDS}
    told["checks"] = [told_of(check) for check in decision.checks]
    return {name: value for name, value in told.items() if value is not None}


class Application:
    def __init__(self):
        self.decisions = {}
        self.tasks = {}

    def start(self, line):
        self.tasks[line.get("as") or line["id"]] = asyncio.create_task(self.answer(line))

    async def answer(self, line):
        ((method, given),) = line["call"].items()
        try:
            told = await self.perform(method, {snake(name): value for name, value in given.items()})
        except weir.WeirError as error:
            told = {"error": error.code}
        except asyncio.CancelledError:
            told = {"error": "cancelled"}
        if isinstance(told, weir.Decision):
            self.decisions[line.get("as")] = told
            told = told_of(told)
        write(id=line["id"], told=told)

    async def perform(self, method, given):
        match method:
            case "connect":
                tls = given.pop("tls", None)
                self.client = await weir.connect_async(**given, tls=tls and weir.Tls(**tls))
                return {"connected": True}
            case "acquire" | "peek" | "permit":
                return await getattr(self.client, method)(**given)
            case "acquireAll":
                return await self.client.acquire_all([weir.Check(**check) for check in given.pop("checks")], **given)
            case "settle":
                return {"settled": await self.client.settle(self.decisions[given["decision"]], given["cost"])}
            case "release":
                await self.decisions[given["decision"]].__aexit__()
                return {"released": True}
            case "cancel":
                self.tasks[given["call"]].cancel()
                return {}
            case "reset" | "pause":
                return {"confirmed": await getattr(self.client, method)(**{"key": "", **given})}
            case "protect":
                return {"outcome": await self.protect(**given)}
            case "gate":
                answer = await self.client.gate(**given)
                answer.release()
                return {"status": answer.status, "message": answer.message, "headers": answer.headers}
            case "close":
                await self.client.close()
                return {"closed": True}
        raise ValueError(f"unknown call {method}")

    def protect(self, name, key="", fails=False):
        async def dependency():
            if fails:
                raise ConnectionError
            return "succeeded"

        return self.client.protect(name, dependency, key=key, fallback=lambda failure: failure.reason)


async def play(line):
    """Applies a line of the manual mode, and lets the client run until it is idle."""
    runtime = ManualRuntime.current
    for _ in range(line.get("advance", 0)):
        ManualRuntime.time += 1
        if runtime:
            runtime._enter()
    if "stream" in line:
        stream = runtime.streams[line["stream"] - 1]
        if "message" in line:
            runtime._enter(stream.receive, base64.b64decode(line["message"]))
        else:
            runtime._enter(stream.end)
    loop = asyncio.get_running_loop()
    while True:
        await asyncio.sleep(0)
        if ManualRuntime.current:
            ManualRuntime.current._enter()
        if not loop._ready:
            break
    write(idle=True)


async def main():
    application = Application()
    if MANUAL:
        _connect.Runtime = ManualRuntime
    while text := (sys.stdin.readline() if MANUAL else await asyncio.to_thread(sys.stdin.readline)):
        line = json.loads(text)
        if "call" in line:
            application.start(line)
        if MANUAL:
            await play(line)
    os._exit(0)


asyncio.run(main())
