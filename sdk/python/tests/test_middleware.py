import asyncio
import contextlib
import sys
from http.client import HTTPConnection
from types import SimpleNamespace

import fastapi
import pytest
from rig import ENV, Node, free_port, serving, until

import weir.asgi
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


def fastapi_site(client, **options):
    """Gives a function that sends a request, and gives the first message of the response."""
    app = fastapi.FastAPI()
    app.add_middleware(weir.asgi.WeirMiddleware, client=client, **options)
    app.get("/login")(lambda: "hello")

    @app.websocket("/login")
    async def talk(socket: fastapi.WebSocket):
        await socket.accept()

    def request(path, *users, **scope):
        sent = []

        async def receive():
            return {"type": "websocket.connect"}

        async def send(message):
            sent.append(message)

        headers = [(b"x-user", user.encode()) for user in users]
        scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers, **scope}
        asyncio.run(app(scope, receive, send))
        return sent[0].get("status", sent[0]["type"])

    return request


def test_a_repeated_header_gives_no_new_key(client, key):
    request = fastapi_site(client)
    assert [request("/login", key, f"extra-{i}") for i in range(3)] == [200, 200, 429]


def test_a_match_sees_each_value_of_a_repeated_header(client, key):
    request = fastapi_site(client, user=lambda _: key, policy="other")
    headers = [(b"x-plan", b"paid"), (b"x-plan", b"free")]
    assert [request("/login", headers=headers) for _ in range(3)] == [200, 200, 429]


def test_a_last_newline_does_not_hide_a_route(client, key):
    request = fastapi_site(client)
    assert [request(path, key) for path in ("/login", "/login", "/login\n")] == [200, 200, 429]


def test_a_route_has_one_path_with_or_without_the_root_path(client, key):
    request = fastapi_site(client, user=lambda _: key, policy="other")
    assert [request(path, root_path="/v1") for path in ("/login", "/v1/login", "/login")] == [200, 200, 429]


def test_a_websocket_handshake_is_limited(client, key):
    request = fastapi_site(client)
    answers = [request("/login", key, type="websocket") for _ in range(3)]
    assert answers == ["websocket.accept", "websocket.accept", "websocket.close"]
    assert request("/login", key, type="websocket", extensions={"websocket.http.response": {}}) == 429


def test_wsgi_finds_a_header_with_an_underscore_in_its_name(client, key):
    app = weir.wsgi.WeirMiddleware(lambda _, start: start("200 OK", []), client)
    told = []
    for _ in range(3):
        app({"REQUEST_METHOD": "GET", "PATH_INFO": "/staff", "HTTP_X_STAFF": key}, lambda *args: told.append(args[0]))
    assert [status[:3] for status in told] == ["200", "200", "429"]


def test_an_outage_counts_each_sender_under_its_own_keys(own_node, connect):
    client = connect(own_node.address)

    def statuses(count, path, **headers):
        return [client.gate("GET", path, headers=headers).status for _ in range(count)]

    assert statuses(2, "/staff", x_staff="spent") == [200, 200]
    # Two policies read these headers for one rule, and only the first applies to this route.
    assert statuses(3, "/login", **{"x-user": "visitor", "x_staff": "alice"}) == [200, 200, 429]
    assert statuses(1, "/login", **{"x-user": "fresh", "x_staff": "spent"}) == [200]
    # Both `GET /items/:id` and the path itself are keys of one rule.
    assert statuses(1, "/items/1") + statuses(1, "/items/2") == [200, 200]
    assert statuses(2, "/signup") == [200, 200]
    own_node.close()
    assert {
        "named by another": statuses(1, "/staff", x_staff="alice"),
        "spent": statuses(1, "/staff", x_staff="spent"),
        "one of two keys spent": statuses(1, "/items/2"),
        "no address": statuses(1, "/signup"),
    } == {"named by another": [200], "spent": [429], "one of two keys spent": [429], "no address": [429]}


def test_a_gate_that_is_cancelled_after_its_answer_is_not_charged(client, key):
    async def cancel():
        while True:
            task = asyncio.create_task(client.aio.gate("GET", "/login", user=key))
            await asyncio.sleep(0)
            if not task.done():
                break
            # Its answer came before it first waited, which leaves nothing to cancel.
            assert client.reset("per-user", key)
        # This blocks the loop, so the task cannot take its answer.
        until(lambda: client.peek("per-user", key).used == 1)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel())
    until(lambda: client.peek("per-user", key).used == 0)
