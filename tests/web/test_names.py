"""The HTTP API takes and gives the names that Python and the CLI do."""

from tests.support import QUOTE, only_sqlite
from tests.web.support import serving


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
