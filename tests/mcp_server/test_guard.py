"""The HTTP guard, before an app that says yes to everything. No socket is opened."""

from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx2
import pytest
from starlette.responses import PlainTextResponse

from tenure.mcp.guard import Guard, token_in
from tenure.mcp.http import default_token_file
from tests.mcp_server.clients import TOKEN
from tests.support import refused

BEARER = {"authorization": f"Bearer {TOKEN}"}


def ask(headers, method="POST", **settings):
    transport = httpx2.ASGITransport(Guard(PlainTextResponse("in"), TOKEN, **settings))
    request = httpx2.Request(method, "http://127.0.0.1:8765/mcp", headers=headers)
    return anyio.run(httpx2.AsyncClient(transport=transport).send, request)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"authorization": f"bearer {TOKEN}"}, 200),
        ({"host": "localhost:8765", "origin": "http://localhost:8765"}, 200),
        ({"host": "[::1]:8765"}, 200),
        ({"authorization": ""}, 401),
        ({"authorization": f"Bearer {TOKEN}x"}, 401),
        ({"authorization": f"Basic {TOKEN}"}, 401),
        ({"authorization": "Bearer é".encode()}, 401),
        ({"origin": "https://other.test"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"host": "other.test", "origin": "http://other.test"}, 403),
        ({"host": "other.test"}, 421),
        ({"host": "127.0.0.1.other.test"}, 421),
    ],
)
def test_who_gets_in(headers, status):
    assert ask(BEARER | headers).status_code == status


def test_an_allowed_origin_gets_its_preflight_and_still_needs_the_token():
    page, allowed = {"origin": "https://chat.test"}, {"origins": ["https://Chat.test:443/"]}
    preflight = ask(page | {"access-control-request-method": "POST"}, "OPTIONS", **allowed)
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (200, "https://chat.test")
    assert ask(page, **allowed).headers["www-authenticate"].startswith("Bearer")
    assert ask(page | BEARER | {"host": "chat.test"}, **allowed).text == "in"


def test_beyond_loopback_any_host_will_do_but_not_any_origin():
    named = BEARER | {"host": "memory.test"}
    assert ask(named, loopback=False).text == "in"
    assert ask(named | {"origin": "http://memory.test"}, loopback=False).status_code == 403


def test_a_token_file_is_made_once_and_is_one_scopes(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(token_in, [tmp_path / "new" / "token"] * 8))) == 1
    assert [each.name for each in (tmp_path / "new").iterdir()] == ["token"]
    assert default_token_file("sys_1", "a") != default_token_file("sys_1", "b")
    (tmp_path / "saved").write_text(f"{TOKEN}\r\n", encoding="utf-16")
    assert token_in(tmp_path / "saved") == TOKEN
    (tmp_path / "empty").touch()
    refused("invalid", token_in, tmp_path / "empty")
