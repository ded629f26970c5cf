"""The messages that are told at a glance get the SDK's own answers, in each revision of the protocol."""

from itertools import product

import pytest
from mcp_types import methods
from pydantic import ValidationError

from tenure.gateway import forms

VERSIONS = sorted(version for method, version in methods.SERVER_RESULTS if method == forms.CALL)
TEXT = {"type": "text", "text": "Done"}
CONTENTS = [[], [TEXT], [TEXT, TEXT | {"text": 1}], [TEXT | {"more": 1}], [TEXT | {"type": "image"}], ["text"], None]
FURTHER = [{}, {"isError": True}, {"isError": "so"}, {"structuredContent": {"a": None}}, {"structuredContent": [1]}]


def outcome(check, *arguments):
    try:
        return check(*arguments)
    except ValidationError:
        return "invalid"


@pytest.mark.parametrize("version", VERSIONS)
def test_results(version):
    for content, further in product(CONTENTS, FURTHER):
        result = further if content is None else {"content": content} | further
        expected = outcome(methods.serialize_server_result, forms.CALL, version, result | {"resultType": "complete"})
        assert outcome(forms.result_for, version, result) == expected
        given = (forms.CALL, version, result)
        assert outcome(forms.check_result, *given) == outcome(methods.validate_server_result, *given)


def test_calls():
    names = [{}, {"name": "echo"}, {"name": 1}]
    further = [{}, {"arguments": {"a": [1]}}, {"arguments": [1]}, {"_meta": {"progressToken": []}}, {"task": 1}]
    for params in (name | more for name, more in product(names, further)):
        expected = outcome(methods.validate_client_request, forms.CALL, "2025-11-25", params)
        assert forms.is_plain_call(params, {}) == (expected != "invalid")
