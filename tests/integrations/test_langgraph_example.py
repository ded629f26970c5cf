"""The LangGraph example, killed in the middle of its tool."""

import runpy
import subprocess
import sys
from pathlib import Path

import tenure
from tests.support import ROOT, only_sqlite

EXAMPLE = str(ROOT / "examples" / "langgraph_lunch.py")


@only_sqlite
def test_the_example_goes_on_after_a_kill_without_ordering_twice(store, cli, capsys, monkeypatch):
    killed = subprocess.run([sys.executable, EXAMPLE, "I am vegan. Order my lunch.", "--crash"], capture_output=True)
    assert (killed.returncode != 0, killed.stdout, killed.stderr) == (True, b"", b"")
    assert len(Path("orders.txt").read_text().splitlines()) == 1

    monkeypatch.setattr(sys, "argv", [EXAMPLE, "Did that go through?"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    reply, grounds = capsys.readouterr().out.splitlines()
    assert reply == "The kitchen has the order for a vegan bowl."
    assert len(Path("orders.txt").read_text().splitlines()) == 1
    assert "I am vegan. Order my lunch." in cli("why", grounds.split()[-1])
    with tenure.open(store) as system:
        assert [run.boot_mode for run in system.runs(app="lunch")] == ["cold", "recover"]
        assert len(system.events(event_type="call.replayed")) == 1
        assert system.memory(("users", "ana")).get("profile.diet").trust == "quoted"
        assert system.verify().ok
