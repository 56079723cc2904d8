import pytest
from rig import PATIENCE_MS, Node

import weir


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node")) as started:
        yield started


@pytest.fixture
def own_node(tmp_path):
    """For a test that stops it."""
    with Node(tmp_path) as started:
        yield started


@pytest.fixture
def connect(node):
    clients = []

    def connected(address=node.address, **options):
        clients.append(
            weir.connect(address, **{"deadline_ms": PATIENCE_MS, "connect_timeout_ms": PATIENCE_MS, **options})
        )
        return clients[-1]

    yield connected
    for client in clients:
        client.close()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def key(request):
    return request.node.name
