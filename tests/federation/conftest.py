"""Two pinned peers. The mill's store is on each back end where a test asks for both, and the bakery's on SQLite."""

from contextlib import ExitStack

import pytest

from tenure.capabilities import ToolFailed
from tenure.federation import Offer
from tests.federation.support import Side


@pytest.fixture(autouse=True)
def _a_key_for_each(_own_folder, tmp_path, monkeypatch):
    monkeypatch.delenv("TENURE_KEY_FILE")
    monkeypatch.setattr("platformdirs.user_config_path", lambda *given, **named: tmp_path / "config")


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def new_side(clock):
    with ExitStack() as stack:

        def make(name, store=None):
            side = Side(name, store or f"{name}.db", clock)
            stack.callback(side.close)
            return side

        yield make


@pytest.fixture
def bakery(new_side):
    return new_side("bakery")


@pytest.fixture
def mill(new_side, store, bakery):
    mill = new_side("mill", store)
    mill.pin(bakery)
    bakery.pin(mill)
    return mill


@pytest.fixture
def lorries(mill, bakery):
    """The mill offers two tools, and the bakery has them on its bus. This lists what the mill has delivered."""
    sent = []

    def quote(sacks: int) -> int:
        if sacks == 13:
            raise ToolFailed("Unlucky.", {"try": 12})
        if sacks == 0:
            raise RuntimeError("no row in /srv/mill/prices")
        return 38 * sacks

    def deliver(sacks: int) -> str:
        sent.append(sacks)
        return "on its way"

    mill.run.register(quote, read_only=True)
    mill.run.register(deliver)
    mill.offer(Offer("quote", "bakery"), Offer("deliver", ["bakery"], price=5))
    bakery.peers.connect("mill")
    return sent
