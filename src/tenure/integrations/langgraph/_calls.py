"""One tool call of a graph: through the gate, a pause for review if need be, and into the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import count
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt

import tenure
from tenure.capabilities import Descriptor, ToolFailed
from tenure.integrations._shared import REFUSALS, Conversation, GatedCall, ToolGate, refusal_text, rejection_text
from tenure.integrations.langgraph._internals import answer_again
from tenure.integrations.langgraph._pairing import step_of
from tenure.integrations.langgraph._results import output_of, result_of


class GraphCall:
    """`admit` gives the call to run, or else the node's output. After the tool, call `finish` or `fail`."""

    def __init__(
        self,
        gate: ToolGate,
        conversation: Conversation,
        descriptor: Descriptor,
        call: ToolCall,
        messages: Sequence[Any],
        task_id: str,
    ) -> None:
        self._gate = gate
        self._conversation = conversation
        self._descriptor = descriptor
        self._call = call
        self._messages = messages
        self._task = [task_id, call["id"]]
        self._pause_key = f"langgraph/reviews/{sha256(ascii(self._task).encode()).hexdigest()[:32]}"

    def admit(self, *, may_pause: bool) -> GatedCall | Any:
        """What resumes a pause decides nothing: the gate is asked again, and only a human's approval opens it."""
        item = self._conversation.run.system.state(self._conversation.scope).get(self._pause_key) if may_pause else None
        pauses: list[dict[str, Any]] = item.value if item else []
        own_answers: list[Any] = []
        for earlier in pauses:  # LangGraph matches answers to interrupts by their order, the tool's own included
            *met, _ = [interrupt(self._review(earlier)) for _ in range(earlier["met"] + 1)]
            own_answers = met or own_answers
        if self._was_rejected(pauses):
            return self._error(rejection_text(self._call["name"]))
        try:
            admitted = self._begin()
        except tenure.NeedsReview as held:
            if may_pause:
                self._pause(pauses, {"proposal_id": held.proposal_id, "reason": str(held), "met": 0})
            return self._refusal(held)
        except REFUSALS as error:
            return self._refusal(error)
        if own_answers:
            answer_again(own_answers, after=sum(each["met"] + 1 for each in pauses))
        return admitted

    def finish(self, admitted: GatedCall, output: Any) -> Any:
        result = result_of(output, self._call)
        if isinstance(output, ToolMessage) and output.status == "error":
            admitted.fail(ToolFailed(str(output.text), result))
            return output
        try:
            admitted.finish(result)
        except tenure.CallFailed as error:
            return self._refusal(error)
        return output

    def fail(self, admitted: GatedCall, error: BaseException) -> ToolMessage | None:
        """The answer for the model if the tool may have acted. With `None`, let the error go on."""
        paused = isinstance(error, GraphBubbleUp)
        failure = admitted.fail(ToolFailed("It handed control to the graph.") if paused else error)
        return self._refusal(failure) if failure.status == "unknown" and isinstance(error, Exception) else None

    def _begin(self) -> GatedCall | Any:
        call, descriptor = self._call, self._descriptor
        # A reading that is asked for anew must be fresh, so only the task's own rerun gets the recorded one.
        step = self._task if descriptor.read_only else step_of(self._messages, call) or self._task
        for attempt in count():
            try:
                admitted = self._gate.begin(self._conversation, descriptor, call["args"], step=[step, attempt])
                break
            except tenure.CallFailed as earlier:
                if earlier.status != "error" or earlier.acted:
                    raise
                if earlier.result is not None:
                    return output_of(earlier.result, call, failed=True)
                # That attempt raised, or paused the graph. It has no result to replay, and LangGraph means a new one.
        return output_of(admitted.result, call) if admitted.replayed else admitted

    def _pause(self, earlier: list[dict[str, Any]], pause: dict[str, Any]) -> None:
        """A tool that had interrupted starts anew, under a new approval. That pause meets the tool's own answers."""
        try:
            while True:
                interrupt(self._review(pause))
                pause["met"] += 1
        except GraphInterrupt:
            self._conversation.write(lambda session: session.state.put(self._pause_key, [*earlier, pause]))
            raise

    def _review(self, pause: dict[str, Any]) -> dict[str, Any]:
        asked = {"type": "tenure_review", "tool": self._call["name"], "arguments": self._call["args"]}
        return asked | {"proposal_id": pause["proposal_id"], "reason": pause["reason"]}

    def _was_rejected(self, pauses: list[dict[str, Any]]) -> bool:
        """Asking the gate again would file a new proposal."""
        proposal_id = pauses[-1]["proposal_id"] if pauses else ""
        with suppress(tenure.NotFound):  # it was erased
            return bool(proposal_id) and self._conversation.run.system.proposal(proposal_id).status == "rejected"
        return False

    def _refusal(self, error: tenure.TenureError) -> ToolMessage:
        return self._error(refusal_text(error))

    def _error(self, text: str) -> ToolMessage:
        return ToolMessage(text, name=self._call["name"], tool_call_id=self._call["id"], status="error")
