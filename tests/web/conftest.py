"""One server with a story in its store, for the tests that need no store of their own."""

import pytest

import tenure
from tenure.testing import Clock


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    from tests.web.support import routine, serving, story

    folder, clock = tmp_path_factory.mktemp("world"), Clock("2026-06-01")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENURE_KEY_FILE", str(folder / "key"))
        with tenure.init(folder / "tenure.db", clock=clock) as system:
            routine(system, clock, days=2)
            told = story(system, folder / "tenure.db", clock)
            with system.boot("tenure-server") as run, serving(run, rate=10**6) as server:
                vars(server).update(vars(told), system=system, run=run, clock=clock)
                yield server
            assert system.verify().findings == ()
