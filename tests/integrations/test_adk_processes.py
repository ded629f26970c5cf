"""The ADK example, killed and restarted, and ADK's own server on a `tenure:` URI."""

import json
import re
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from google.adk.cli.service_registry import get_service_registry

import tenure
from tenure.integrations.adk import register_services
from tests.integrations.adk_scripts import CHAT, SCOPE, wait
from tests.support import ROOT, only_sqlite, wait_until

AGENT = """
from google.adk import Agent
from google.adk.apps import App
from tenure.integrations.adk import TenurePlugin
from tests.integrations.adk_scripts import Script, call

def price() -> int:
    return 38

root_agent = Agent(name="clerk", model=Script(moves=[call("price")]), tools=[price])
"""


@only_sqlite
def test_the_example_is_killed_in_a_call_and_does_not_repeat_it(cli, system):
    def say(*arguments):
        command = [sys.executable, ROOT / "examples/adk_lunch.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert say("I am vegan. Order my lunch.", "--crash").returncode != 0
    assert [each.status for each in system.calls.list()] == ["unknown"]
    second = say("Did that go through?")
    assert "The kitchen has the order for a vegan bowl." in second.stdout, second.stderr
    assert len(Path("orders.txt").read_text().splitlines()) == 1
    assert [each.state for each in system.runs(app="lunch")] == ["recovered", "closed"]
    (decision,) = re.findall(r"tenure why (\S+)", second.stdout)
    assert "user message 'I am vegan. Order my lunch.'" in cli("why", decision)


def test_uris(store, system):
    register_services()
    make = get_service_registry().create_session_service
    uri = f"tenure+{store}" if "://" in store else "tenure:///tenure.db"
    service = make(f"{uri}{'&' if '?' in uri else '?'}app=web", agents_dir=".")
    wait(service.create_session(**CHAT))
    service.run.shutdown()
    assert (len(system.runs(app="web")), system.scopes()) == (1, [SCOPE])
    for bad in ("tenure://tenure.db", "tenure:///tenure.db?ap=web", "tenure:///tenure.db?require_plugin=flase"):
        with pytest.raises(tenure.Invalid, match="tenure: URI"):
            make(bad)
    with pytest.raises(tenure.NotFound):
        make("tenure:///missing.db")


@only_sqlite
def test_adks_api_server(system):
    for name, rest in (
        ("shop", "app = App(name='shop', root_agent=root_agent, plugins=[TenurePlugin()])"),
        ("bare", ""),
    ):
        Path("agents", name).mkdir(parents=True)
        Path("agents", name, "agent.py").write_text(f"import sys; sys.path.append({str(ROOT)!r}){AGENT}{rest}")
    Path("agents/services.py").write_text("from tenure.integrations.adk import register_services\nregister_services()")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    uris = [f"--{kind}_service_uri=tenure:///tenure.db" for kind in ("session", "memory")]
    command = [sys.executable, "-m", "google.adk.cli", "api_server", "agents", f"--port={port}", "--no-reload", *uris]
    send = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def post(path, body):
        headers = {"Content-Type": "application/json"}
        with send(
            urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers)
        ) as reply:
            return json.load(reply)

    def talk(app):
        post(f"/apps/{app}/users/ana/sessions", {"sessionId": "chat"})
        message = {"role": "user", "parts": [{"text": "What does it cost?"}]}
        return post("/run", {"appName": app, "userId": "ana", "sessionId": "chat", "newMessage": message})

    log = Path("server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or "Uvicorn running" in log.read_text(), 120)
            assert server.poll() is None, log.read_text()
            assert talk("shop")[1]["content"]["parts"][0]["functionResponse"]["response"] == {"result": 38}
            with pytest.raises(urllib.error.HTTPError):
                talk("bare")
        finally:
            server.send_signal(signal.SIGTERM)
    assert "no TenurePlugin" in log.read_text()
    assert [(each.tool, each.scope) for each in system.calls.list()] == [("price", SCOPE)]
    assert [each.state for each in system.runs(app="adk")] == ["closed"]
