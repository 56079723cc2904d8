"""Real servers for the tests."""

import contextlib
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

TESTS = Path(__file__).parent
ROOT = TESTS.parents[2]
ENV = {**os.environ, "PYTHONPATH": f"{TESTS.parent / 'src'}{os.pathsep}{TESTS}"}
# With the defaults, a client would take a busy machine for an outage.
PATIENCE_MS = 20_000
PORTS = iter(random.sample(range(10_000, 32_000), 1000))


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def free_port():
    """Below the ports that the system hands out, so that no other socket gets it while its node is stopped."""
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run_python(*args, python=sys.executable, env=ENV):
    """Gives the output of a program that must succeed, and say nothing on stderr."""
    command = [python, "-W", "ignore:This process", *map(str, args)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@contextlib.contextmanager
def serving(command, port, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        until(lambda: process.poll() is not None or listens(port))
        assert process.poll() is None
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Node(contextlib.ExitStack):
    def __init__(self, folder, rules=TESTS / "weir.yaml", flags=()):
        super().__init__()
        self.port, self.http = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = folder
        self.command = ["node", ROOT / "dist/server/cli/main.js", "serve", "--rules", rules, *flags]
        self.command += ["--listen", self.address, "--http", f"127.0.0.1:{self.http}"]
        self.start()

    def start(self):
        self.process = self.enter_context(serving(self.command, self.port, cwd=self.folder, stdout=subprocess.DEVNULL))

    def metric(self, series):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.http}/metrics") as response:
            values = re.findall(rf"^{re.escape(series)}.* (\S+)$", response.read().decode(), re.MULTILINE)
        return sum(map(float, values))


def lease(client, rule, key):
    """Calls until the key is paid for from a lease, and gives the number of calls."""
    calls = []
    until(lambda: calls.append(client.acquire(rule, key)) or client._runtime.spend(rule, key, 1))
    assert all(calls)
    return len(calls) + 1
