"""Trade with a second system, over real sockets."""

import tenure
from tenure.federation import Offer
from tenure.federation.refusals import A_DAY
from tests.federation.support import Side
from tests.frozen.story import OWNER, QUOTE, STORE, raised


def trade(clock):
    clock.advance(days=1)
    mill, bakery = Side("mill", STORE, clock), Side("bakery", "bakery.db", clock)
    try:
        mill.pin(bakery)
        bakery.pin(mill)
        _calls(mill, bakery)
        _bundles(mill, bakery)
        _rollback(mill, bakery)
        _parting(mill, bakery)
    finally:
        mill.close()
        bakery.close()


def _calls(mill, bakery):
    mill.run.register(lambda: "on its way", name="deliver")
    mill.offer(Offer("deliver", "bakery", price=5))
    bakery.run.register(lambda: 40, name="forecast", read_only=True)
    bakery.offer(Offer("forecast", "mill", price=2))
    bakery.peers.connect("mill")
    bakery.s.call("mill.deliver", {})
    bakery.run.rotate_key(actor=OWNER)
    mill.peers.connect("bakery")
    mill.s.call("bakery.forecast", {})
    assert mill.peers.settle("bakery").balance == 3


def _bundles(mill, bakery):
    bakery.peers.receive(mill.peers.share(mill.s.remember("protein", 12, provenance=QUOTE), to="bakery"), scope="acme")
    loaves = bakery.s.remember("loaves", 300, provenance=QUOTE)
    ovens = bakery.s.remember("ovens", 2, provenance=QUOTE)
    mill.peers.receive(bakery.peers.share([loaves, ovens], to="mill"), scope="acme")
    bakery.s.retract(ovens, reason="One broke")
    mill.peers.receive(bakery.peers.share(ovens, to="mill"), scope="acme")


def _rollback(mill, bakery):
    bakery.system.backup("bakery-backup.db")
    for _ in range(30):
        bakery.s.message("user", "To be lost")
    mill.peers.witness("bakery")
    bakery.restore("bakery-backup.db")
    assert mill.peers.witness("bakery").diverged
    mill.peers.accept("bakery", actor=OWNER, reason="Their disk failed")
    mill.peers.witness("bakery")


def _parting(mill, bakery):
    mill.peers.remove("bakery", actor=OWNER, reason="A quarrel")
    for _ in range(A_DAY + 1):
        raised(tenure.Blocked, bakery.peers.witness, "mill")
    mill.border.close()
    mill.pin(bakery)
