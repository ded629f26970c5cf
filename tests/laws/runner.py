"""Runs pytest in a process that has the third-party packages loaded already, and nothing of Tenure."""

import multiprocessing
import os
import sys

import pytest

if "forkserver" in multiprocessing.get_all_start_methods():
    STARTER = multiprocessing.get_context("forkserver")
    STARTER.set_forkserver_preload(
        ["pytest", "_pytest.config", "xdist.plugin", "anyio", "hypothesis", "click", "msgspec", "psutil", "psycopg"]
    )
else:
    STARTER = multiprocessing.get_context("spawn")


def run_pytest(arguments, environment, folder, output):
    """Tenure is taken from the folder that `environment` has as its PYTHONPATH."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, environment["PYTHONPATH"])
    with open(output, "wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    import tenure

    assert tenure.__file__.startswith(environment["PYTHONPATH"])
    pytest.main(arguments)
