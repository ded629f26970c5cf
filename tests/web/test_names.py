"""The HTTP API takes and gives the names that Python and the CLI do."""

import json

import tenure
from tenure.mcp import outcomes
from tests.support import HUMAN, QUOTE, only_sqlite, refused
from tests.web.support import serving, unknown_call


@only_sqlite
def test_recall_and_metrics_have_the_names_of_the_other_doors(run, s):
    s.observe("The price is about 40", key="guess", at="2026-01-05")
    s.remember("price", 38, provenance=QUOTE)
    with serving(run, verify=False) as server:

        def get(path, **parameters):
            return server.admin.get(f"/v1/{path}", params=parameters).json()

        def recalled(**filters):
            return [
                hit["record"]["key"] for hit in get("memory/recall", scope="acme", query="price", **filters)["items"]
            ]

        assert recalled(trust="verified") == recalled(since="2026-01-06") == ["price"]
        assert recalled(until="2026-01-05") == ["guess"]
        assert "zone=observation" in get("memory/value", scope="acme", key="guess")["error"]
        assert get("metrics", since="2026-01-05", until="2026-02-01")["since"] == "2026-01-05"
        for wrong in ({"days": 2}, {"until": "2026-01-04"}, {"until": "2027-01-06"}):
            assert get("metrics", since="2026-01-05", **wrong)["code"] == "invalid"


@only_sqlite
def test_a_refusal_has_the_same_names_at_every_door(run, s, cli):
    standing = s.remember("price", 38, provenance=QUOTE)
    over_mcp = outcomes.refused(refused("UC-09", s.remember, "price", 40, provenance=QUOTE), 8000)
    cli("remember", "price", "40", "--source", "a call", "--scope", "acme", "--json", status=1)
    over_cli = json.loads(cli.out)
    cli("calls", "show", "call_0", "--json", status=1)
    with serving(run, verify=False) as server:
        fact = {"key": "price", "value": 40, "provenance": dict(QUOTE)}
        over_http = server.admin.post("/v1/facts?scope=acme", json=fact).json()
        assert server.admin.get("/v1/calls/call_0").json() | {"error": ""} == json.loads(cli.out) | {"error": ""}
    assert over_cli.keys() == over_http.keys() >= over_mcp.keys() - {"next"}
    for answer in (over_mcp, over_cli, over_http):
        assert (answer["status"], answer["code"], answer["current"]["id"]) == ("refused", "UC-09", standing.id)
    assert outcomes.refused(tenure.Unavailable("Cut off", code="outcome_unknown"), 8000)["status"] == "unknown"


@only_sqlite
def test_calls_are_listed_and_resolved_as_by_the_cli(run, cli):
    first, _, last = (unknown_call(run, scope) for scope in ("acme", "globex", ("acme", "x")))
    with serving(run, verify=False) as server:
        reviewer = server.client(server.token("review", ["acme", ("acme", "x")]))

        def listed(**parameters):
            page = reviewer.get("/v1/calls", params=parameters).json()
            return [call["id"] for call in page["items"]], page["next"]

        def resolve(**headers):
            return reviewer.post(f"/v1/calls/{first}/resolve", json={"status": "ok", "result": 7}, headers=headers)

        newest, cursor = listed(limit=1)
        assert (newest, listed(cursor=cursor), listed(tool="other")) == ([last], ([first], None), ([], None))
        done, again = (resolve(**{"Idempotency-Key": "k"}).json() for _ in range(2))
        assert done == again and (done["status"], done["result"], done["resolved_by"]) == ("ok", 7, HUMAN)
        assert (resolve().json()["code"], listed(status="unknown")[0]) == ("CA-11", [last])
    assert cli("calls", "show", first, "--json") | {"started_at": None} == done | {"started_at": None}
