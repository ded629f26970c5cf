"""A program written against a release keeps working: no name, argument, default, flag or route goes away."""

from tests.frozen import surface


def test_the_public_surface_is_the_frozen_one():
    current, frozen = surface.current(), surface.frozen()
    assert sorted(frozen - current) == [], "These were promised. Keep them working."
    assert sorted(current - frozen) == [], "Make these private, or promise them: python -m tests.frozen.surface"
