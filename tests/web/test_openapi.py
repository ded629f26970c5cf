"""Schemathesis makes requests from the OpenAPI description, valid and not. No answer may be a 500, or undescribed."""

import os

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

EXAMPLES = int(os.environ.get("TENURE_API_EXAMPLES", "4"))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_breaks_the_server_or_its_description(world, mode):
    schema = schemathesis.openapi.from_dict(world.admin.get("/openapi.json").json())
    real = {
        "record_id": world.order.id,
        "run_id": world.dead,
        "proposal_id": world.waiting[0],
        "call_id": world.system.calls.list(last=1)[0].id,
    }
    statuses = []
    for operation in (each.ok() for each in schema.get_all_operations()):
        if mode.is_negative and not (list(operation.query) or list(operation.body)):
            continue

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(operation.as_strategy(mode))
        def ask(case):
            if len(statuses) % 4:  # mostly of things that exist, or few requests would get far
                case.path_parameters = {name: real.get(name, it) for name, it in (case.path_parameters or {}).items()}
                if any(each.name == "scope" for each in case.operation.query):
                    case.query = {**(case.query or {}), "scope": "acme"}
            answer = case.call(world.url, headers={"Authorization": f"Bearer {world.secret}"})
            statuses.append(answer.status_code)
            case.validate_response(answer, checks=CHECKS)

        ask()
    assert 400 in statuses and (mode.is_negative or {200, 201, 404} <= set(statuses))
