"""What a stated limit is, to the command that tries it."""

from collections.abc import Callable
from typing import NamedTuple

MIB = 2**20
LIMITS = {}


class Limit(NamedTuple):
    """`prepare(place, size)` makes input of that size, and returns the step that hands it over and checks the outcome.

    `far` is a size far past the limit. `cap` is the process's memory, in MiB, and it has to hold the input too.
    """

    prepare: Callable
    size: int
    far: int
    cap: int
    on_postgres: bool


def limit(size, *, far, cap=1024, on_postgres=False):
    def add(prepare):
        LIMITS[prepare.__name__] = Limit(prepare, size, far, cap, on_postgres)
        return prepare

    return add
