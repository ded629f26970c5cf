"""A mill and a bakery, each with its own system and server, trade with each other. One crashes, and is restored.

    python examples/two_systems.py [POSTGRESQL_URL]

Run it in an empty folder. The mill is on SQLite, and the bakery on PostgreSQL if a URL is given.
"""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import tenure
from tenure.federation import Peers

LORRIES = Path("lorries.txt")  # the world outside, which no crash rolls back


def mill_tools(run):
    def quote(sacks: int) -> int:
        """What this many sacks of flour cost."""
        return 38 * sacks

    def deliver(sacks: int) -> str:
        """Sends a lorry."""
        with LORRIES.open("a", encoding="utf-8") as lorries:
            lorries.write(f"{sacks}\n")
        if sacks > 100:
            threading.Event().wait()  # the lorry has left, and the power fails before the mill can say so
        return "on its way"

    run.register(quote, read_only=True)
    run.register(deliver)


def bakery_tools(run):
    def forecast(week: int) -> dict:
        """The sacks that the bakery expects to need."""
        return {"week": week, "sacks": 40}

    run.register(forecast, read_only=True)


class Firm:
    """One system, with its own store, key and server."""

    def __init__(self, name, store, offers):
        self.name, self.store, self.offers, self.server = name, store, offers, None
        self.owner = f"human:{name}-owner"
        self.use_own_key()
        tenure.init(store).close()

    def use_own_key(self):
        os.environ["TENURE_KEY_FILE"] = os.path.abspath(f"{self.name}.key")

    @contextmanager
    def at_work(self):
        self.use_own_key()
        with tenure.open(self.store) as system, system.boot("office") as run:
            yield run, Peers(run)

    def hand_card_to(self, other, address=None):
        with self.at_work() as (_, peers):
            card = peers.card(name=self.name, address=address)
        with other.at_work() as (_, peers):
            peers.add(card, actor=other.owner)

    def serve(self, other):
        self.use_own_key()
        command = [sys.executable, "-m", "tenure", "serve", "--store", self.store, "--port", "0", "--json", "--no-link"]
        command += ["--tools", f"{__file__}:{self.name}_tools", *(f"--offer={each}" for each in self.offers)]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.hand_card_to(other, json.loads(self.server.stdout.readline())["url"])

    def stop(self):
        if self.server is not None:
            self.server.terminate()
            self.server.communicate()
            self.server = None


def trade(mill, bakery):
    with bakery.at_work() as (run, peers), run.session(scope="flour") as s:
        peers.connect("mill")
        print("The mill quotes", s.call("mill.quote", {"sacks": 10}))
        print("The flour is", s.call("mill.deliver", {"sacks": 10}))
    with mill.at_work() as (run, peers), run.session(scope="sales") as s:
        peers.connect("bakery")
        print("The bakery expects", s.call("bakery.forecast", {"week": 12}))
        report = tenure.Provenance("lab_report", source="L-77.pdf", verified_by="human")
        bundle = peers.share(s.remember("protein_percent", 12, provenance=report), to="bakery")
        Path("protein.json").write_text(bundle.to_json(), encoding="utf-8")
    with bakery.at_work() as (run, peers), run.session(scope="flour", actor=bakery.owner) as s:
        (heard,) = peers.receive("protein.json", scope="flour").filed
        print(f"The bakery hears that {heard.key} is {heard.value} ({heard.trust})")
        own_test = tenure.Provenance("own_test", source="test bake", verified_by="human")
        fact = s.remember("protein_percent", heard.value, provenance=own_test, because=heard, promote=True)
        print(f"and after its own test holds it as a fact ({fact.trust})")
        settle(peers)


def crash(mill, bakery):
    with bakery.at_work() as (run, peers), run.session(scope="flour") as s, ThreadPoolExecutor() as pool:
        peers.connect("mill")
        order = pool.submit(s.call, "mill.deliver", {"sacks": 500})
        while not order.done() and "500" not in LORRIES.read_text(encoding="utf-8"):
            time.sleep(0.02)
        mill.server.kill()
        print("The mill is killed during a call, which the bakery records as", order.exception().status)
    mill.stop()
    mill.serve(bakery)
    with bakery.at_work() as (_, peers):
        settle(peers)
    with mill.at_work() as (run, _):
        (call,) = run.calls.list(status="unknown")
        run.calls.resolve(call, "ok", actor=mill.owner, reason="The lorry's log has it")
    with bakery.at_work() as (run, peers):
        (difference,) = settle(peers).differences
        run.calls.resolve(difference.own_call_id, "ok", actor=bakery.owner, reason="The flour arrived")
        settle(peers)


def restore(mill, bakery, backup):
    mill.stop()
    mill.store = backup
    with mill.at_work() as (_, peers):
        peers.connect("bakery")
    with bakery.at_work() as (_, peers):
        print("The mill is restored from an old backup. The bakery sees a", peers.get("mill").diverged)
        peers.accept("mill", actor=bakery.owner, reason="The mill says that its disk failed")
    with mill.at_work() as (_, peers):
        settle(peers, "bakery")


def settle(peers, other="mill"):
    it = peers.settle(other)
    print(f"Settled: {it.agreed} agreed ({it.mended} mended, {len(it.unknown)} unknown), balance {it.balance}")
    for each in it.differences:
        print(f"  {each.tool} is {each.ours} here, and {each.theirs} there")
    return it


def main(bakery_store="bakery.db"):
    mill = Firm("mill", "mill.db", ["quote=bakery", "deliver=bakery@5"])
    bakery = Firm("bakery", bakery_store, ["forecast=mill@2"])
    mill.hand_card_to(bakery)
    bakery.hand_card_to(mill)
    try:
        mill.serve(bakery)
        bakery.serve(mill)
        with mill.at_work() as (run, _):
            run.system.backup("mill-backup.db")
        trade(mill, bakery)
        crash(mill, bakery)
        restore(mill, bakery, "mill-backup.db")
    finally:
        mill.stop()
        bakery.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
