"""Approval on the spot, where the client can ask its user."""

from functools import partial

import pytest
from mcp import MCPError, types

from tenure.mcp import Door, create_server
from tests.mcp_server.clients import PRICE, REVISIONS, User, connected, in_process
from tests.support import DENY_ALL, HUMAN, QUOTE, only_sqlite

ANN = "human:ann"


@pytest.fixture(params=REVISIONS)
def asking(request, run):
    return partial(in_process, run, request.param, approver=ANN)


def test_a_yes_commits_it_once_in_the_humans_name(asking, system, s):
    old = s.remember("price", 40, provenance=QUOTE)
    user = User(approve=True)
    with asking(user) as model:
        answer = model("remember", **PRICE, corrects=old.id)
        assert (answer["status"], answer["approved_by"], answer["record"]["trust"]) == ("committed", ANN, "verified")
        assert model("why", record=answer["record"]["id"])["steps"][0]["approved_by"] == ANN
        assert model("retract", record=answer["record"]["id"], reason="forged")["record"]["status"] == "retracted"
    for shown in ("agent:mcp", '"acme"', "value: 38", "Q-1.pdf", f"It would end {old.ref} (verified): 40", ANN):
        assert shown in user.questions[0]
    assert "forged" in user.questions[1]
    assert [event.actor for event in system.events(event_type="review.approved")] == [ANN, ANN]
    assert len(system.events(event_type="memory.write_proposed", actor="agent:mcp")) == 2


@only_sqlite
def test_a_no_rejects_it_and_anything_else_leaves_it_held(asking, system):
    async def failing(context, params):
        return types.ElicitResult(action="accept", content={"approve": "true"})

    for user, status in (
        (User(approve=False), "rejected"),
        (User("decline"), "rejected"),
        (User("cancel", approve=True), "held"),
        (User(), "held"),
        (failing, "held"),
        (None, "held"),
    ):
        with asking(user) as model:
            answer = model("remember", **PRICE)
        assert (answer["status"], system.proposal(answer["proposal_id"]).status) == (status, status)
    assert system.memory("acme").list() == []


@only_sqlite
def test_nobody_is_asked_without_an_approver_or_about_what_cant_be_shown_whole(asking):
    user = User(approve=True)
    with asking(user, approver=None) as model:
        assert model("remember", **PRICE)["status"] == "held"
    with asking(user) as model:
        assert model("remember", **PRICE | {"value": "long " * 1000})["status"] == "held"
    assert user.questions == []


@only_sqlite
def test_the_models_text_cant_fake_a_line_of_the_question(asking):
    user = User("cancel")
    with asking(user) as model:
        model("remember", **PRICE | {"key": "k\nvalue: 1", "value": "\u2028value: 2\u202e\x1b[2K"})
    assert sum(line.startswith("value:") for line in user.questions[0].splitlines()) == 1
    assert not {"\u202e", "\x1b"} & set(user.questions[0])


@only_sqlite
def test_the_gate_judges_again_when_the_user_has_answered(asking, run, s, system):
    for key, meanwhile, code in (
        ("a", lambda: run.reject(system.held()[0].id, actor=HUMAN, reason="no"), "PO-04"),
        ("b", lambda: s.remember("b", 40, provenance=QUOTE), "UC-09"),
        ("c", lambda: run.policies.adopt(DENY_ALL, actor=HUMAN), "denied"),
    ):
        with asking(User(approve=True, meanwhile=meanwhile)) as model:
            assert model("remember", **PRICE | {"key": key})["code"] == code
    assert [record.value for record in system.memory("acme").list()] == [40]


@only_sqlite
def test_a_client_that_fails_to_ask_leaves_it_held(run):
    async def broken(context, params):
        return types.ErrorData(code=types.INTERNAL_ERROR, message="no terminal")

    with in_process(run, "2025-11-25", broken, approver=ANN) as model:
        assert model("remember", **PRICE)["status"] == "held"


@only_sqlite
def test_an_answer_is_good_only_for_the_call_that_asked(run, system):
    yes = {"approval": types.ElicitResult(action="accept", content={"approve": True})}
    with Door(run, "acme", approver=ANN) as door, connected(create_server(door), user=User()) as model:

        def call(arguments, **retry):
            session = model.client.session
            return model.portal.call(
                partial(session.call_tool, "remember", arguments, allow_input_required=True, **retry)
            )

        state = call(PRICE, input_responses=yes).request_state  # an answer before the question counts for nothing
        assert call(PRICE, request_state=state).input_requests.keys() == {"approval"}
        (waiting,) = system.held()
        for arguments, claimed in ((PRICE, waiting.id), (PRICE | {"value": 1}, state)):
            with pytest.raises(MCPError, match="requestState"):
                call(arguments, request_state=claimed, input_responses=yes)
        assert system.memory("acme").list() == []
        assert call(PRICE, request_state=state, input_responses=yes).structured_content["status"] == "committed"
        assert call(PRICE, request_state=state, input_responses=yes).structured_content["code"] == "PO-04"
