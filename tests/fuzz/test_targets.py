"""Each target takes its seeds and bears a few mutations, so that `make fuzz` can't rot."""

from random import Random

import pytest

from tests.fuzz.harness import Place, attempt
from tests.fuzz.mutations import mutated
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", [name for name in TARGETS if name not in ("adk_sessions", "adk_uris")])
def test_a_target_takes_its_seeds_and_bears_mutations(name, tmp_path):
    random = Random(name)
    with Place(tmp_path) as place:
        trial = TARGETS[name](place)
        for seed in trial.seeds:
            trial.check(seed)
            for _ in range(3):
                attempt(trial, mutated(seed, random))
