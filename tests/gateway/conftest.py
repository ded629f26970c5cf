import pytest

from tenure import gateway
from tests.gateway.support import Unruly, config


@pytest.fixture
def backend():
    """Children are slow to start, and nothing here is a back end's own. One test of each door takes both."""
    return "sqlite"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def odd():
    return Unruly("odd")


@pytest.fixture
def connect(run):
    opened = []

    def connecting(wait=None, **entries):
        opened.append(gateway.connect(run, config(**entries), wait=wait))
        return opened[-1]

    yield connecting
    for servers in opened:
        servers.close()
