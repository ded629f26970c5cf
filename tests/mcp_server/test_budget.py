"""Every answer is within the budget, says when it was cut, and leads to the rest."""

import json

from tests.mcp_server.clients import PRICE, in_process
from tests.support import QUOTE, only_sqlite


def joined(pages, name):
    return [item for page in pages for item in page[name]]


@only_sqlite
def test_any_read_of_ten_thousand_records(unchecked):
    run = unchecked.boot("agent")
    with run.session(scope="acme") as s:
        with s.batch():
            notes = [s.observe(f"note {n}", key=f"n.{n}") for n in range(10_000)]
        decision = s.decide("All of them", based_on=notes, risk="low")
    with in_process(run) as model:
        for tool, arguments, name in (
            ("recall", {"query": "note", "limit": 10_000}, "hits"),
            ("get", {"prefix": ""}, "records"),
            ("why", {"record": decision.id}, "steps"),
        ):
            first = model(tool, **arguments)
            second = model(tool, **arguments, cursor=first["cursor"])
            assert (first["cut"], "was cut" in first["next"], second["cut"]) == (True, True, True)
            ids = [each.get("record", each)["id"] for each in first[name] + second[name]]
            assert len(set(ids)) == len(ids) > 20
    assert 15_000 < max(model.sizes) <= 20_000


def test_the_pages_add_up_to_the_whole(run, s):
    with s.batch():
        versions = [s.observe(f"版本 {n} " + '"é' * 50, key="k") for n in range(60)]
        notes = [s.observe(f"note {n} " + "x" * 200, key=f"n.{n}") for n in range(60)]
    decision = s.decide("All", based_on=notes, risk="low")
    with in_process(run, budget=8_000) as model:
        history = list(model.pages("history", key="k"))
        assert len(history) > 3
        assert [each["value"] for each in joined(history, "records")] == [each.value for each in versions]
        hits = joined(model.pages("recall", query="note", limit=50), "hits")
        assert [hit["record"]["id"] for hit in hits] == [hit.record.id for hit in s.memory.recall("note", limit=50)]
        steps = joined(model.pages("why", record=decision.id), "steps")
        assert [step["record"]["id"] for step in steps] == [each.id for each in (decision, *notes)]
        assert model("history", key="other", cursor=history[0]["cursor"])["code"] == "invalid"

        pages = model.pages("get", prefix="n.")
        first = next(pages)
        s.retract(notes[0], reason="between two pages")
        assert [each["id"] for each in joined([first, *pages], "records")] == [each.id for each in notes]
    assert max(model.sizes) <= 8_000


@only_sqlite
def test_one_huge_record_is_cut_everywhere_and_can_be_read_in_parts(run, s):
    value, key = "huge " + '北"\\\x01😀' * 4_000, "\x01" * 1024
    said = [s.message("user", value) for _ in range(9)]
    fact = s.remember(key, value, provenance=dict(QUOTE) | {"scan": value}, because=said)
    with in_process(run, budget=8_000) as model:
        step = model("why", record=fact.id)["steps"][0]
        assert len(step["events"]) + step["events_left_out"] == 9
        for record in (
            step["record"],
            model("recall", query="huge")["hits"][0]["record"],
            model("history", key=key)["records"][0],
            model("remember", **PRICE | {"key": key})["current"],
            model("observe", value=value)["record"],
        ):
            assert (record["cut"], record["preview"][:6], "value" in record) == (True, '"huge ', False)
        pages = list(model.pages("get", record=fact.id))
        read = json.loads("".join(page["part"] for page in pages))
        assert (read["key"], read["value"], read["provenance"]["scan"]) == (key, value, value)
        s.retract(fact, reason="so that the parts would no longer join")
        assert "has changed" in model("get", record=fact.id, cursor=pages[0]["cursor"])["error"]
        model("get", **{"x" * 50_000: 1})
    assert max(model.sizes) <= 8_000
