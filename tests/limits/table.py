"""What a stated limit is, to the command that tries it."""

from collections.abc import Callable
from typing import NamedTuple

import tenure

MIB = 2**20
LIMITS = {}


class Limit(NamedTuple):
    """`prepare(place, size)` makes input of that size, and returns the step that hands it over and checks the outcome.

    `far` is a size far past the limit. `cap` is the process's memory, in MiB, and it has to hold the input too.
    A refusal may take `seconds` of CPU, which a busy machine doesn't stretch.
    """

    prepare: Callable
    size: int
    far: int
    cap: int
    on_postgres: bool
    seconds: int


class Cut(tenure.Invalid):
    """A step raises this for a limit that cuts or passes over, once it has seen that happen."""


def limit(size, *, far, cap=1024, on_postgres=False, seconds=5):
    def add(prepare):
        LIMITS[prepare.__name__] = Limit(prepare, size, far, cap, on_postgres, seconds)
        return prepare

    return add
