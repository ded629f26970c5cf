"""The official conformance suite, against a real `tenure mcp --http`."""

import json
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

import tenure
from tests.mcp_server.clients import TOKEN, http_child
from tests.support import node

# The others call the suite's own sample tools, or need what isn't offered: prompts, resources, logging, completion.
APPLICABLE = {
    "2025-11-25": [
        "server-initialize",
        "server-session-lifecycle",
        "ping",
        "tools-list",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ],
    "2026-07-28": [
        "server-stateless",
        "tools-list",
        "caching",
        "http-header-validation",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ],
}
# Two of those scenarios also hold checks of that kind.
INAPPLICABLE_CHECKS = {
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
}


@contextmanager
def adding_the_token(url):
    """The suite can't send a token, so it talks to a relay that adds the header to each request."""
    port = int(url.split(":")[2].removesuffix("/mcp"))

    def pump(source, sink, change):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(change(data))
            sink.shutdown(socket.SHUT_WR)

    def signed(data):
        return data.replace(b" HTTP/1.1\r\n", f" HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n".encode())

    def handle(client, address, relay):
        with socket.create_connection(("127.0.0.1", port)) as server:
            threading.Thread(target=pump, args=(server, client, bytes), daemon=True).start()
            pump(client, server, signed)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}/mcp"
        finally:
            relay.shutdown()


def test_the_scenarios_that_apply_pass(tmp_path):
    suite = node.command("conformance", "server", "--suite", "all")
    tenure.init("tenure.db").close()
    with http_child("tenure.db", TENURE_MCP_TOKEN=TOKEN) as (_, direct), adding_the_token(direct) as url:
        for revision in APPLICABLE:  # one start of the whole suite is quicker than a start for each scenario
            subprocess.run([*suite, "--url", url, "--spec-version", revision, "-o", revision], capture_output=True)
    for revision, scenarios in APPLICABLE.items():
        for scenario in scenarios:
            (report,) = (tmp_path / revision).glob(f"server-{scenario}-2*/checks.json")
            checks = [each for each in json.loads(report.read_text()) if each["id"] not in INAPPLICABLE_CHECKS]
            assert [each for each in checks if each["status"] in ("FAILURE", "WARNING")] == [], (revision, scenario)
            assert any(each["status"] == "SUCCESS" for each in checks), (revision, scenario)
