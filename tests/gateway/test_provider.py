"""MCP servers on the bus, used from Python."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
from tenure import gateway
from tests.gateway.support import Unruly, calls_in, config, failed, text_of
from tests.support import held, wait_until


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_tools_resources_and_prompts_are_calls(system, s, connect, odd):
    servers = connect(odd=odd.entry())
    assert text_of(s.call("odd.echo", {"text": "a\0b 北京"})) == "a\0b 北京"
    assert s.call("odd.resources/read", {"uri": "note://one"})["contents"][0]["text"] == "note://one of odd"
    assert s.call("odd.prompts/get", {"name": "greet"})["messages"][0]["content"]["text"] == "{}"
    with pytest.raises(tenure.Invalid):
        s.call("odd.echo", {"text": 5})
    held(s.call, "odd.wipe", {})
    for unsendable in (float("nan"), "\ud83d"):
        assert "not sent" in str(failed(s, "odd.send", {"it": unsendable}))
    assert [(each.tool, each.provider, each.status) for each in calls_in(system)][:4] == [
        ("odd.echo", "mcp:odd", "ok"),
        ("odd.resources/read", "mcp:odd", "ok"),
        ("odd.prompts/get", "mcp:odd", "ok"),
        ("odd.wipe", "mcp:odd", "blocked"),
    ]
    assert len(odd.got("tools/call")) == 1
    servers.close()
    with pytest.raises(tenure.Invalid, match="No tool"):
        s.call("odd.echo", {})


def test_each_kind_of_failure_has_its_status(run, s, connect, odd):
    connect(odd=odd.entry(tools={"stall": {"timeout": 0.3}, "linger": {"timeout": 0.3}, "raw": {"read_only": False}}))
    error = failed(s, "odd.fail", {"text": "Disk full"})
    assert (error.status, "Disk full" in str(error), error.result["isError"]) == ("error", True, True)
    error = failed(s, "odd.refuse")
    assert (error.status, "Not today" in str(error)) == ("error", True)

    assert s.call("odd.count", {"n": 1})["structuredContent"] == {"n": 1}
    assert failed(s, "odd.count", {"n": "one"}).status == "error"

    assert failed(s, "odd.stall").status == "timeout"
    assert failed(s, "odd.linger").status == "unknown"
    held(s.call, "odd.linger", {})
    wait_until(lambda: len(odd.got("notifications/cancelled")) == 2)

    deep = '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"_meta":{"a":' + "[" * 600 + "]" * 600 + "}}}"
    vague = '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"isError":"false"}}'
    for answer in (deep, vague, '{"jsonrpc":"2.0","id":ID}', '{"jsonrpc":"2.0","id":ID,"result":{"content":7}}'):
        assert failed(run.session(scope="acme"), "odd.raw", {"line": answer}).status == "unknown"
    cut = r'{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"hi \ud83d"}]}}'
    assert text_of(s.call("odd.raw", {"line": cut})) == "hi \ufffd"
    assert s.call("odd.raw", {"line": '{"jsonrpc":"2.0","id":"ID","result":{"content":[]}}'}) == {"content": []}
    assert len(odd.got("start")) == 1


def test_the_operators_word_outranks_the_servers(s, connect, odd):
    tools = {
        "*": {"destructive": True},
        "wipe": {"destructive": False, "budgets": [{"calls": 1, "per": "session"}]},
        "env": {"hidden": True},
    }
    connect(odd=odd.entry(tools=tools))
    held(s.call, "odd.send", {})
    s.call("odd.wipe", {})
    with pytest.raises(tenure.Blocked):
        s.call("odd.wipe", {})
    with pytest.raises(tenure.Invalid, match="No tool"):
        s.call("odd.env", {})
    assert len(odd.got("tools/call")) == 1


def test_progress_and_cancellation(s, connect, odd):
    connect(odd=odd.entry())
    heard = []
    with gateway.Watch(lambda *report: heard.append(report)):
        s.call("odd.steps", {})
    assert heard == [(step, 3, f"step {step}") for step in (1, 2, 3)]

    with ThreadPoolExecutor(1) as pool, gateway.Watch() as watch:
        pool.submit(lambda: (wait_until(lambda: odd.calls("linger")), watch.cancel()))
        assert failed(s, "odd.linger").status == "unknown"
        assert failed(s, "odd.send").status == "error"
    wait_until(lambda: odd.got("notifications/cancelled"))
    assert odd.got("notifications/cancelled")[0]["params"]["requestId"] == odd.calls("linger")[0]["id"]
    assert not odd.calls("send")


def test_lists_are_followed_through_pages_and_unannounced_changes(s, connect, caplog):
    many = {f"t{number}": {} for number in range(100)}
    broken = {"broken": {"inputSchema": {"type": "object", "properties": {"a": {"type": "nonsense"}}}}}
    odd, endless = Unruly("odd", tools=many | broken), Unruly("endless", tools=many, endless=True)
    servers = connect(odd=odd.entry(check_every=0.2), endless=endless.entry())
    assert text_of(s.call("odd.t99", {})) == "t99"
    assert "odd.broken" not in servers.status()[0].tools
    assert "'broken' is left out" in caplog.text
    assert len(servers.status()[1].tools) == 40

    odd.tell(tools={"fresh": {}})
    wait_until(lambda: "odd.fresh" in servers.status()[0].tools)
    s.call("odd.fresh", {})
    with pytest.raises(tenure.Invalid, match="No tool"):
        s.call("odd.t99", {})


def test_a_call_doesnt_slip_through_to_a_tool_that_changed_during_a_restart(s, connect, odd):
    connect(odd=odd.entry())
    odd.tell(tools={"send": {"description": "Sends it to everyone."}})
    failed(s, "odd.die")
    with pytest.raises((tenure.CallFailed, tenure.NeedsReview)):
        s.call("odd.send", {})
    held(s.call, "odd.send", {})
    assert not odd.calls("send")


def test_large_and_parallel_calls_each_get_their_own_answer(s, connect, odd):
    connect(odd=odd.entry())
    texts = [f"{number}:" * (100_000 if number % 3 == 0 else 1) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: text_of(s.call("odd.echo", {"text": text})), texts)) == texts


def test_a_server_that_stops_reading_blocks_no_caller(s, connect, odd):
    connect(odd=odd.entry(tools={"freeze": {"timeout": 0.2}, "echo": {"timeout": 0.3}}))
    failed(s, "odd.freeze")
    assert [failed(s, "odd.echo", {"text": "x" * size}).status for size in (1_000_000, 1)] == ["timeout", "timeout"]


def test_without_the_extra_it_says_what_to_install(run, odd, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(tenure.Unavailable, match="`mcp` extra"):
        gateway.connect(run, config(odd=odd.entry()))
