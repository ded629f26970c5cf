from tenure.testing import Clock
from tests.support import utc


def test_the_clock_advances_by_a_length_and_units_together():
    clock = Clock("2026-01-01")
    clock.advance("1d", hours=24)
    assert clock() == utc(2026, 1, 3)
