"""A scripted model for ADK, and short ways to drive a runner."""

import asyncio
import uuid

from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import Content, FunctionCall, ModelContent, Part, UserContent

from tenure.integrations.adk import TenurePlugin, TenureSessionService

SCOPE = ("shop", "ana")
OWNER = {"app_name": "shop", "user_id": "ana"}
CHAT = OWNER | {"session_id": "chat"}
wait = asyncio.run


class Script(BaseLlm):
    """Plays its moves in order, and then says `done`. A move is a text, a call, several, a response or an error."""

    model: str = "scripted"
    moves: list = []  # noqa: RUF012
    seen: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.seen.append([part for content in llm_request.contents for part in content.parts])
        move = self.moves.pop(0) if self.moves else "done"
        if isinstance(move, Exception):
            raise move
        yield move if isinstance(move, LlmResponse) else LlmResponse(content=ModelContent(move))


def call(name, /, **arguments):
    return Part(function_call=FunctionCall(id=f"call_{uuid.uuid4().hex}", name=name, args=arguments))


def said(text, author="user", **fields):
    content = Content(role="user" if author == "user" else "model", parts=[Part(text=text)])
    return Event(author=author, content=content, **fields)


def runner_of(run, *tools, plugins=None, service=None, root=None, memory=None, **options):
    root = root or Agent(name="clerk", model=Script(), tools=list(tools), **options)
    app = App(name="shop", root_agent=root, plugins=[TenurePlugin()] if plugins is None else plugins)
    service = service or TenureSessionService(run)
    return Runner(app=app, session_service=service, memory_service=memory, auto_create_session=True)


def turn(runner, *moves, text="Go on", **options):
    """Runs one turn, and returns its events."""
    if moves:
        runner.agent.model.moves[:] = moves
    message = UserContent(text)

    async def events():
        return [
            each async for each in runner.run_async(user_id="ana", session_id="chat", new_message=message, **options)
        ]

    return wait(events())


def answers(events):
    return [response.response for event in events for response in event.get_function_responses()]


def stored(service, **more):
    return wait(service.get_session(**CHAT | more))


def texts(session):
    return [event.content.parts[0].text for event in session.events if event.content]
