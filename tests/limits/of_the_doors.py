"""The limits on what comes over a wire. Each server is the trial's own, on loopback or on a pipe."""

import http.server
import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import uvicorn

import tenure
from tenure import gateway, learning
from tenure.federation import Border
from tenure.mcp import Door, create_app, create_server
from tenure.serving import MCP_PATH, sockets
from tests.limits.table import MIB, limit
from tests.support import wait_until
from tests.web.support import serving


def _padded(document, size):
    """In pieces, so that no length is announced and the sender needs no memory."""
    start = json.dumps(document).encode()
    yield start
    for sent in range(len(start), size, MIB):
        yield b" " * min(MIB, size - sent)


def _answered(response, status):
    if response.status_code == 413:
        raise tenure.Invalid(f"413 {response.text}")
    assert response.status_code == status, response.text


@limit(MIB, far=1200 * MIB)
def server_request(place, size):
    server = place.enter_context(serving(place.run))
    client = server.client(server.token("write"))
    body, headers = _padded({"value": "Seen"}, size), {"Content-Type": "application/json"}
    return lambda: _answered(client.post("/v1/observations?scope=acme", content=body, headers=headers), 201)


@limit(200, far=10**30)
def server_page(place, count):
    client = place.enter_context(serving(place.run)).admin
    with place.run.session("main", scope="acme") as session, session.batch():
        for _ in range(201):
            session.record("seen")

    def step():
        response = client.get(f"/v1/events?scope=acme&session_id=main&limit={count}")
        if response.is_client_error:
            raise tenure.Invalid(f"{response.status_code} {response.text}")
        assert len(response.json()["items"]) == count

    return step


@limit(4 * MIB, far=1200 * MIB)
def mcp_request(place, size):
    app = create_app(create_server(Door(place.run, "acme")))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1))
    listener = place.enter_context(sockets.listen("127.0.0.1", 0))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    place.callback(thread.join)
    place.callback(setattr, server, "should_exit", True)
    wait_until(lambda: server.started)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "limits", "version": "1"}}
    body = _padded({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}, size)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    url = sockets.url_of(listener) + MCP_PATH
    return lambda: _answered(httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60), 200)


@limit(MIB, far=500 * MIB)
def peer_request(place, size):
    """It isn't signed, so at the limit it gets as far as being refused for that."""
    border, body = Border(place.run), b" " * size

    def step():
        reply = border.handle("/peer/ledger", {}, body)
        if reply.status == 413:
            raise tenure.Invalid(f"413 {reply.body.decode()}")
        assert reply.status in (400, 401), reply.body

    return step


@limit(4 * MIB, far=4096 * MIB)
def model_reply(place, size):
    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                self.wfile.writelines(_padded({"choices": [{"message": {"content": "Hello"}}]}, size))

    server = place.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Model))
    threading.Thread(target=server.handle_request, daemon=True).start()
    model = learning.Endpoint(f"http://127.0.0.1:{server.server_port}/v1", "model-a", retries=0)

    def step():
        assert model([], {}) == "Hello"

    return step


def _wordy(place, resources):
    entry = {"command": sys.executable, "args": [str(Path(__file__).with_name("wordy.py")), str(resources)]}
    servers = gateway.connect(place.run, {"mcpServers": {"wordy": entry}})
    place.callback(servers.close)
    return servers


@limit(64 * MIB, far=4096 * MIB)
def gateway_message(place, size):
    _wordy(place, 0)
    session = place.run.session(scope="acme")
    return lambda: session.call("wordy.pad", {"size": size})


@limit(10_000, far=10**12)
def gateway_list(place, count):
    def step():
        (status,) = _wordy(place, count).status()
        assert status.resources == 10_000
        if status.resources < count:  # this limit cuts, where the others refuse
            raise tenure.Invalid(f"The list was cut at {status.resources} items.")

    return step
