"""What a tool node returns, as the result that the ledger records, and back again for a rerun."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.prebuilt.tool_node import msg_content_output
from langgraph.types import Command

_SERIALISED = "langgraph_serialised"
_serde = JsonPlusSerializer()


def result_of(output: Any, call: ToolCall) -> Any:
    """A message's content. What has more to it, such as an artifact or a `Command`, is kept whole beside that."""
    if isinstance(output, ToolMessage) and output.artifact is None:
        return output.content
    content = next((each.content for each in _answers(output, call["id"])), "")
    try:
        return {"content": content, "call": call["id"], _SERIALISED: list(_serde.dumps_typed(output))}
    except TypeError:  # no checkpoint can hold it either
        return content


def output_of(result: Any, call: ToolCall, *, failed: bool = False) -> Any:
    """`result` may also be any value that a person gave when resolving the call."""
    if not (isinstance(result, dict) and _SERIALISED in result):
        status = "error" if failed else "success"
        content: Any = msg_content_output(result)
        return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)
    output = _serde.loads_typed(tuple(result[_SERIALISED]))
    for answer in _answers(output, result["call"]):
        answer.tool_call_id, answer.id = call["id"] or "", None
    return output


def _answers(output: Any, call_id: str | None) -> list[ToolMessage]:
    if isinstance(output, ToolMessage):
        return [output] if output.tool_call_id == call_id else []
    if isinstance(output, Command):
        return _answers(output.update, call_id)
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else ()
    return [answer for part in parts for answer in _answers(part, call_id)]
