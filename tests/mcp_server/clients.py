"""The official client, connected to the server in this process or to `tenure mcp` in a child."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import jsonschema
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tenure.mcp import Door, create_server
from tests.support import kill

REVISIONS = {"2025-11-25": "legacy", "2026-07-28": "auto"}
LATEST = "2026-07-28"
TOKEN = "a-token-for-the-tests"
PRICE = {"key": "price", "value": 38, "provenance": {"type": "quote", "source": "Q-1.pdf", "verified_by": "agent"}}


class Model:
    """Calls tools as a model would. Every answer is checked against the tool's output schema."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self.sizes = []

    def __call__(self, tool, /, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        answer = json.loads(result.content[0].text)
        self.sizes.append(len(result.content[0].text.encode()))
        assert result.is_error == (answer.get("status") == "refused")
        if result.structured_content is not None or not result.is_error:
            assert result.structured_content == answer
            jsonschema.validate(answer, self.tools[tool].output_schema)
        return answer

    def pages(self, tool, /, **arguments):
        page = self(tool, **arguments)
        yield page
        while page["cut"]:
            page = self(tool, **arguments, cursor=page["cursor"])
            yield page


class User:
    """Gives the same reply to each question, and keeps the questions."""

    def __init__(self, action="accept", meanwhile=lambda: None, **content):
        self.reply = types.ElicitResult(action=action, content=content or None)
        self.meanwhile = meanwhile
        self.questions = []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        self.meanwhile()
        return self.reply


@contextmanager
def connected(server, revision=LATEST, user=None, **options):
    client = Client(server, mode=REVISIONS[revision], elicitation_callback=user, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        assert client.protocol_version == revision
        yield Model(portal, client)


@contextmanager
def in_process(run, revision=LATEST, user=None, *, scope="acme", **settings):
    with Door(run, scope, **settings) as door, connected(create_server(door), revision, user) as model:
        yield model


def command(store, *options):
    return [sys.executable, "-m", "tenure", "mcp", "--store", str(store), "--scope", "acme", *options]


def over_stdio(store, *options):
    program, *arguments = command(store, *options)
    return StdioServerParameters(command=program, args=arguments, env=dict(os.environ))


def over_http(url, token=TOKEN):
    return streamable_http_client(url, http_client=httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}))


@contextmanager
def child(store, *options, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command(store, *options), text=True, env=os.environ | environment, **pipes)
    try:
        yield process
    finally:
        if process.returncode is None:
            kill(process)


@contextmanager
def http_child(store, *options, **environment):
    """Yields the process and its URL."""
    with child(store, "--http", "--port", "0", *options, **environment) as process:
        line = process.stderr.readline()
        assert line.startswith("Serving"), line + process.stderr.read()
        yield process, re.search(r"http://\S+", line)[0]


def request(number, method, **params):
    meta = {"io.modelcontextprotocol/protocolVersion": LATEST, "io.modelcontextprotocol/clientCapabilities": {}}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params | {"_meta": meta}}) + "\n"
