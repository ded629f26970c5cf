"""Fuzzes each target with atheris, one at a time, and keeps one input for each kind of failure in `.fuzz/`."""

import argparse
import io
import logging
import multiprocessing
import os
import re
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stderr
from pathlib import Path
from random import Random

import atheris

FOUND = Path(".fuzz").absolute()
SLOW_SECONDS = 5  # of CPU, for one input


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="By default, all of them.")
    parser.add_argument("--seconds", type=int, default=30, help="For each target.")
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="Run inputs that were kept.")
    options = parser.parse_args()
    logging.disable()
    if options.replay:
        return sum(_in_a_child(_replay, path.parent.name, path) for path in options.replay)
    with atheris.instrument_imports(include=["tenure"], enable_loader_override=False), redirect_stderr(io.StringIO()):
        from tests.fuzz.targets import TARGETS
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"There is no target {min(unknown)}. They are {', '.join(TARGETS)}.")
    return sum(_fuzz_and_report(name, options.seconds) for name in options.targets or TARGETS)


def _fuzz_and_report(name, seconds):
    folder = FOUND / name
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.iterdir():
        earlier.unlink()
    died = _in_a_child(_fuzz, name, seconds)
    log = (folder / "log").read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", log)
    failures = [each for each in sorted(folder.iterdir()) if died or each.name != "log"]
    print(f"{name}: {runs[1] if runs else 'no'} inputs", *(f"  {each}" for each in failures), sep="\n", flush=True)
    return bool(failures)


def _in_a_child(work, name, argument):
    """libFuzzer ends the process that it runs in. A folder in memory saves waiting for the disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        os.environ["TENURE_KEY_FILE"] = os.path.join(scratch, "key")
        child = multiprocessing.get_context("fork").Process(target=work, args=(name, scratch, argument))
        child.start()
        child.join()
    return child.exitcode != 0


def _replay(name, scratch, path):
    from tests.fuzz.harness import Place, attempt
    from tests.fuzz.targets import TARGETS

    with Place(scratch) as place:
        attempt(TARGETS[name](place), path.read_bytes())


def _fuzz(name, scratch, seconds):
    from tests.fuzz.harness import Place, attempt
    from tests.fuzz.mutations import mutated
    from tests.fuzz.targets import TARGETS

    folder, place = FOUND / name, Place(scratch)
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
    trial = TARGETS[name](place)
    for number, seed in enumerate(trial.seeds):
        place.file(f"corpus/{number}", seed)

    def keep(kind, data):
        if not (folder / kind).exists():
            (folder / kind).write_bytes(data)
            print(f"== {kind}\n{traceback.format_exc(limit=-6)[-2000:]}", file=sys.stderr)

    def run_one(data):
        started = time.process_time()
        try:
            attempt(trial, data)
        except BaseException as error:  # noqa: BLE001 - a panic in Rust is no Exception
            keep(_kind_of(error), data)
        if time.process_time() - started > SLOW_SECONDS:
            keep("slow", data)

    def mutate(data, most, seed):
        random = Random(seed)
        if random.random() < 0.3:
            return atheris.Mutate(data, min(most, len(data) + 64))
        return mutated(random.choice(trial.seeds) if random.random() < 0.5 else data, random)[:most]

    flags = {"max_total_time": seconds, "timeout": 30, "rss_limit_mb": 1024, "max_len": 200_000, "len_control": 0}
    flags |= {"artifact_prefix": f"{folder}/", "print_final_stats": 1, "verbosity": 0}
    arguments = [sys.argv[0], f"{scratch}/corpus", *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(arguments, run_one, custom_mutator=mutate)
    atheris.Fuzz()


def _kind_of(error):
    """The error's class, and the last function of ours that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    last = ([each for each in frames if f"{os.sep}tenure{os.sep}" in each.filename] or frames)[-1]
    return f"{type(error).__name__}-{Path(last.filename).stem}-{last.name.strip('<>')}"


if __name__ == "__main__":
    sys.exit(min(main(), 1))
