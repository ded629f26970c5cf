"""The examples for the OpenAI Agents SDK, in real processes that are really killed."""

import http.client
import os
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tests.integrations.openai_scripts  # noqa: F401  (it switches off the export of traces)
from tests.support import ROOT, only_postgres, only_sqlite, wait_until

LUNCH = str(ROOT / "examples" / "openai_agents_lunch.py")
ORDERED = "The kitchen has the order for a vegan bowl."


def orders():
    return Path("orders.txt").read_text(encoding="utf-8").splitlines()


@only_sqlite
def test_killed_in_a_tool_call_it_goes_on_without_repeating_it(cli, capsys, monkeypatch):
    crashed = subprocess.run([sys.executable, LUNCH, "I am vegan. Order my lunch.", "--crash"], capture_output=True)
    assert crashed.returncode != 0 and len(orders()) == 1, crashed.stderr
    assert [call["status"] for call in cli("calls", "list", "--json")] == ["unknown"]

    monkeypatch.setattr(sys, "argv", [LUNCH, "Did that go through?"])
    with ThreadPoolExecutor() as pool:  # `run_sync` leaves a loop behind in its thread
        pool.submit(runpy.run_path, LUNCH, run_name="__main__").result()
    answer, grounds = capsys.readouterr().out.splitlines()
    assert answer == ORDERED and len(orders()) == 1
    assert [call["status"] for call in cli("calls", "list", "--json")] == ["ok"]
    assert "user message 'I am vegan. Order my lunch.'" in cli("why", grounds.split()[-1])
    cli("verify")


@only_postgres
@pytest.mark.skipif(sys.platform == "win32", reason="gunicorn needs POSIX")
def test_under_gunicorn_the_service_survives_a_workers_kill(store, system):
    def post(path, text):
        connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
        try:
            connection.request("POST", path, text)
            return connection.getresponse().read().decode().strip()
        finally:
            connection.close()

    def states():
        return [each.state for each in system.runs(app="lunch")]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=2", f"--bind=fd://{listener.fileno()}", "--no-control-socket"]
        server = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "gunicorn",
                *options,
                f"--pythonpath={ROOT / 'examples'}",
                "openai_agents_gunicorn:app",
            ],
            pass_fds=[listener.fileno()],
            env=os.environ | {"TENURE_STORE": store, "LUNCH_CRASHES": "1"},
        )
        try:
            with ThreadPoolExecutor(2) as pool:

                def both_workers_have_booted():
                    assert all("diet" in each for each in pool.map(post, ["/bo", "/cy"], ["Hello"] * 2))
                    return states() == ["live", "live"]

                wait_until(both_workers_have_booted)
            with pytest.raises(ConnectionError):
                post("/ana?crash", "I am vegan. Order my lunch.")
            wait_until(lambda: "dead" in states())
            assert post("/ana", "Did that go through?") == ORDERED
        finally:
            server.terminate()
            server.wait(60)
    assert len(orders()) == 1 and [call.status for call in system.calls.list()] == ["ok"]
    assert states().count("recovered") == 1 and set(states()) == {"recovered", "closed"}
