import contextlib
import sys
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from rig import ENV, Node, free_port, serving, until

import weir.wsgi

GUNICORN = "gunicorn apps:wsgi() --workers 2 --threads 2 --log-level error --no-control-socket --bind 127.0.0.1:{}"
SERVERS = {
    "uvicorn": "uvicorn apps:asgi --factory --log-level error --port {}",
    "gunicorn": GUNICORN,
    "gunicorn --preload": f"{GUNICORN} --preload",
}


@pytest.fixture(scope="module", params=SERVERS)
def site(request, tmp_path_factory):
    port = free_port()
    command = [sys.executable, "-m", *SERVERS[request.param].format(port).split()]

    @contextlib.contextmanager
    def opened(path, **headers):
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", path, headers={name.replace("_", "-"): text for name, text in headers.items()})
            with connection.getresponse() as response:
                yield response

    def get(path, **headers):
        with opened(path, **headers) as response:
            return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())

    def statuses(count, path, **headers):
        return [get(path, **headers).status for _ in range(count)]

    with (
        Node(tmp_path_factory.mktemp("site")) as node,
        serving(command, port, env={**ENV, "WEIR_ADDRESS": node.address}),
    ):
        yield SimpleNamespace(node=node, open=opened, get=get, statuses=statuses)


def test_a_policy_gives_the_status_the_message_and_the_headers(site):
    first, _, third = (site.get("/login?next=1", x_user="alice") for _ in range(3))
    assert (first.status, first.headers["ratelimit-policy"]) == (200, '"per-user";q=2;w=3600')
    assert b"hello" in first.body
    assert (third.status, third.body) == (429, b"Slow down.") and int(third.headers["retry-after"]) > 0
    assert site.get("/login", x_user="bob").status == 200
    assert "ratelimit" not in site.get("/other", x_user="alice").headers


def test_odd_input_gives_no_error_and_no_way_round(site):
    assert site.statuses(3, "/l%6Fgin", x_user=b"\xff\xfe") == [200, 200, 429]
    assert site.statuses(3, "/login", x_user="u" * 8000) == [200, 200, 429]
    assert site.statuses(3, "/api/%ff%00" + "p" * 4000, x_api_key="k" * 8000) == [200, 200, 429]
    assert site.statuses(3, "/login", x_user="carol", x_tenant=b"\xff" * 8000) == [200, 200, 429]


def test_a_permit_lasts_until_the_response_ends(site):
    def streams():
        with site.open("/stream", x_user="alice") as response:
            return response.status == 200

    with site.open("/stream", x_user="alice") as response:
        assert response.readline() == b"chunk\n"
        assert not streams()
    until(streams)


def test_an_outage_is_no_error_and_keeps_the_limit(site):
    site.node.close()
    # Each worker has the limit to itself at most.
    statuses = site.statuses(10, "/login", x_user="dave")
    assert set(statuses) == {200, 429} and statuses.count(200) <= 4
    site.node.start()
    until(lambda: "ratelimit" in site.get("/login", x_user="erin").headers)


def test_a_huge_header_is_refused_and_spoils_no_other_request(client):
    assert client.gate("GET", "/login", headers={"X-User": "u" * 5_000_000}).status == 431
    assert client.gate("GET", "/login", headers={"X-User": "\udc80", "Cookie": "c" * 5_000_000}).decision.used == 1


def test_the_applications_user_comes_before_the_header(client, key):
    def status(user, header):
        app = weir.wsgi.WeirMiddleware(lambda _, start: start("200 OK", []), client, user=lambda _: user)
        told = []
        app({"REQUEST_METHOD": "GET", "PATH_INFO": "/login", "HTTP_X_USER": header}, lambda *args: told.append(args[0]))
        return int(told[0][:3])

    assert [status(key, f"claimed-{i}") for i in range(3)] == [200, 200, 429]
    assert status(None, key) == 200
