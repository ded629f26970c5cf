"""Servers made with the official SDK: over HTTP, and on the protocol revision that has no handshake."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.gateway.support import HERE, command_entry, failed, free_port, listening, text_of
from tests.support import wait_until

OFFICIAL = [sys.executable, str(HERE / "official.py")]
TOKEN = "open-sesame-42"


def test_a_server_over_http_through_refusals_a_kill_and_a_return(run, connect, store, caplog):
    port = free_port()
    entry = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    s = run.session(scope="acme")

    def is_up():
        return servers.status()[0].state == "up"

    with listening([*OFFICIAL, str(port)], port) as process, ThreadPoolExecutor(1) as pool:
        servers = connect(web=entry | {"tenure": {"restarts": 1000, "restart_window": 1}}, bare={"url": entry["url"]})
        assert s.call("web.add", {"a": 2, "b": 3})["structuredContent"] == {"result": 5}
        assert "HTTP 401; check the headers" in servers.status()[1].problem

        for status, outcome in ((429, "error"), (502, "unknown")):  # behind a bad gateway the tool may have acted
            Path("status").write_text(str(status))
            error = failed(run.session(scope="acme"), "web.add", {"a": 1, "b": 1})
            assert (error.status, f"HTTP {status}" in str(error)) == (outcome, True)
            wait_until(lambda: not is_up())
            Path("status").unlink()
            wait_until(is_up)

        Path("status").write_text("404")  # how a server says that it has forgotten the session
        lingering = pool.submit(failed, s, "web.linger")
        wait_until(lambda: not is_up())
        Path("status").unlink()
        wait_until(Path("lingering").exists)
        process.kill()
        assert lingering.result().status == "unknown"

    with listening([*OFFICIAL, str(port)], port):
        wait_until(is_up)
        assert text_of(run.session(scope="acme").call("web.add", {"a": 4, "b": 4})) == "8"
        servers.close()
    assert TOKEN not in caplog.text
    assert not any(TOKEN.encode() in each.read_bytes() for each in Path().glob("tenure.db*"))


def test_a_server_without_a_handshake_is_reached_and_its_changes_are_heard(s, connect, monkeypatch):
    monkeypatch.setattr("tenure.gateway.lines.MAX_LINE_BYTES", 5000)
    servers = connect(new=command_entry(OFFICIAL) | {"tenure": {"check_every": 600}})
    assert s.call("new.add", {"a": 1, "b": 2}) == {
        "content": [{"type": "text", "text": "3"}],
        "structuredContent": {"result": 3},
        "isError": False,
    }
    s.call("new.grow", {})
    wait_until(lambda: "new.sprout" in servers.status()[0].tools)
    assert text_of(s.call("new.sprout", {})) == "new"
    assert servers.status()[0].restarts == 0
    too_long = failed(s, "new.add", {"a": 10**3000, "b": 0})
    assert (too_long.status, "it sent a message of more than" in str(too_long)) == ("unknown", True)
