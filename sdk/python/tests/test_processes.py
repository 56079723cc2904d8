import signal
import subprocess
import sys
import time

import pytest
from rig import ENV, TESTS, run_python, until

PROGRAMS = TESTS / "programs.py"


@pytest.fixture
def start():
    processes = []

    def started(*args):
        processes.append(
            subprocess.Popen([sys.executable, PROGRAMS, *args], env=ENV, stdout=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("name", ["fork_under_load", "leave_open"])
def test_each_process_hands_back_what_it_holds_and_no_more(node, client, name):
    spent = int(run_python(PROGRAMS, name, node.address))
    until(lambda: client.peek("roomy", name).used == spent)
    assert client.peek("jobs", name).used == 0


def test_workers_of_multiprocessing_share_limits_and_permits(node, client):
    run_python(PROGRAMS, "pool", node.address)
    assert client.peek("jobs", "pool").used == 0


def test_a_child_knows_the_parents_rules_and_writes_back_only_its_own_calls(own_node, connect, start):
    program = start("fork_in_an_outage", own_node.address)
    assert program.stdout.readline() == "connected\n"
    own_node.close()
    assert program.stdout.readline() == "forked\n"
    own_node.start()
    assert program.wait(60) == 0
    assert connect(own_node.address).peek("tokens", "fork_in_an_outage").used == 11


def test_a_stall_of_the_process_is_not_an_outage(node, client, start):
    def progress():
        used = client.peek("exact", "stall").used
        until(lambda: program.poll() is not None or client.peek("exact", "stall").used > used + 3000)

    program = start("stall", node.address)
    assert program.stdout.readline() == "started\n"
    progress()
    program.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    program.send_signal(signal.SIGCONT)
    progress()
    program.send_signal(signal.SIGUSR1)
    assert program.wait(60) == 0
