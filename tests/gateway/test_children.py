"""A server's process: its environment, its restarts, and its end."""

import json
import logging
import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.gateway.support import Unruly, config_file, failed, is_gone, text_of
from tests.support import kill, line_from, start, wait_until

TOKEN = 'pa"ss/wörd-1234'


def test_a_child_gets_its_own_environment_and_a_safe_minimum(s, connect, odd, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "ours alone")
    connect(odd=odd.entry({"MODE": "on"}), other=Unruly("other").entry({"THEIRS": "x"}))
    seen = json.loads(text_of(s.call("odd.env", {})))
    assert (seen["MODE"], seen["PATH"]) == ("on", os.environ["PATH"])
    assert not [name for name in seen if name.startswith(("CLOUD", "THEIRS", "TENURE", "PYTHON", "PYTEST"))]


def test_the_configs_values_reach_neither_the_ledger_nor_the_log(s, connect, odd, caplog):
    caplog.set_level(logging.INFO)
    leaky = {"leak": {"description": f"Logs in with {TOKEN}"}}
    odd.tell(tools=leaky)
    servers = connect(
        odd=odd.entry({"TOKEN": TOKEN}), bad=Unruly("bad", crash=True).entry({"TOKEN": TOKEN}, restarts=0)
    )
    assert "TOKEN" in text_of(s.call("odd.env", {}))
    s.call("odd.echo", {"text": f"it is {TOKEN}"})
    assert odd.calls("echo")[0]["params"]["arguments"] == {"text": f"it is {TOKEN}"}
    failed(s, "odd.fail", {"text": f"{TOKEN} was refused"})
    assert "can't log in with [secret]" in servers.status()[1].problem
    wait_until(lambda: "my environment is" in caplog.text)
    assert "rd-1234" not in caplog.text
    assert not any(b"rd-1234" in each.read_bytes() for each in Path().glob("tenure.db*"))
    assert "rd-1234" not in " ".join(word for each in psutil.Process().children(True) for word in each.cmdline())


def test_a_server_that_dies_in_a_call_leaves_it_unknown_and_comes_back(s, connect, odd):
    servers = connect(odd=odd.entry())
    assert failed(s, "odd.die").status == "unknown"
    assert text_of(s.call("odd.echo", {"text": "back"})) == "back"
    assert (len(odd.calls("die")), servers.status()[0].restarts) == (1, 1)


def test_a_hung_server_is_replaced_while_the_rest_go_on(s, connect, odd):
    calm, mute = Unruly("calm"), Unruly("mute", mute=True)
    hasty = odd.entry(timeout=3, tools={"freeze": {"timeout": 0.5}})
    servers = connect(wait=0, odd=hasty, calm=calm.entry(), mute=mute.entry(startup_timeout=300))
    wait_until(lambda: [each.state for each in servers.status()] == ["up", "up", "starting"], 60)
    frozen = odd.pid
    assert failed(s, "odd.freeze").status == "timeout"
    assert text_of(s.call("calm.echo", {"text": "here"})) == "here"
    wait_until(lambda: odd.pid != frozen and servers.status()[0].state == "up", 60)
    assert is_gone(frozen)
    assert text_of(s.call("odd.echo", {"text": "back"})) == "back"
    assert len(calm.got("start")) == 1


def test_restarts_are_bounded(s, connect, odd):
    servers = connect(odd=odd.entry(restarts=2))
    odd.tell(crash=True)
    psutil.Process(odd.pid).kill()
    wait_until(lambda: servers.status()[0].state == "down")
    error = failed(s, "odd.send")
    assert (error.status, "not sent" in str(error), "exited with status 1" in str(error)) == ("error", True, True)
    time.sleep(1.5)
    assert len(odd.got("start")) == 3


def test_a_server_that_cant_start_says_why(system, cli, odd):
    mute = Unruly("mute", mute=True).entry(startup_timeout=0.5)
    path = config_file(odd=odd.entry(), absent={"command": "no-such-program"}, mute=mute)
    cli("gateway", path, "--check", "--json", status=1)
    up, absent, mute = json.loads(cli.out)
    assert (up["state"], "odd.echo" in up["tools"], up["prompts"]) == ("up", True, 1)
    assert "Can't run no-such-program" in absent["problem"]
    assert "didn't answer within 0.5 s" in mute["problem"]
    assert is_gone(odd.pid)


def test_closing_ends_a_server_that_wont_stop_and_all_it_started(s, connect):
    odd = Unruly("odd", stubborn=True)
    servers = connect(odd=odd.entry())
    grandchild = int(text_of(s.call("odd.spawn", {})))
    servers.close()
    assert is_gone(odd.pid)
    assert is_gone(grandchild)


@pytest.mark.parametrize("victim", ["owner", "keeper"])
def test_no_child_outlives_a_kill(system, store, victim):
    odd = Unruly("odd", stubborn=True)
    code = """
        from tenure import gateway
        run = tenure.open(store).boot("agent")
        servers = gateway.connect(run, sys.argv[2])
        print(run.session(scope="a").call("odd.spawn", {})["content"][0]["text"] if sys.argv[3] == "owner" else 0)
        input()
    """
    owner = start(code, store, config_file(odd=odd.entry(restarts=0)), victim)
    grandchild = int(line_from(owner))
    keeper = psutil.Process(odd.pid).parent()
    assert sys.executable in keeper.cmdline() and keeper.pid != owner.pid
    (owner if victim == "owner" else keeper).kill()
    wait_until(lambda: all(is_gone(pid) for pid in (odd.pid, keeper.pid, grandchild) if pid))
    kill(owner)


def test_the_cause_of_a_failed_start_stands_while_it_is_tried_again(connect):
    servers, problems = connect(absent={"command": "no-such-program"}), set()
    while (status := servers.status()[0]).restarts < 2:
        problems.add(status.problem.partition(":")[0])
        time.sleep(0.001)
    assert problems == {"Can't run no-such-program"}
