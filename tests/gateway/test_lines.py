"""Whichever thread reads a pipe, each line arrives once, whole and in order."""

import asyncio
import json
import os
import queue
import random
import select
import threading
from pathlib import Path

import pytest

from tenure.gateway.attendant import Attendant
from tenure.gateway.lines import Lines
from tenure.gateway.pipes import Outbox
from tests.support import wait_until

needs_epoll = pytest.mark.skipif(not hasattr(select, "epoll"), reason="only Linux lends its pipes")


class Piped:
    def __init__(self, on_line=None, source=None):
        self.seen, self.ends = [], queue.SimpleQueue()
        if source is None:
            source, end = os.pipe()
            self.input = open(end, "wb", buffering=0)  # noqa: SIM115
        self.pipe = open(source, "rb")  # noqa: SIM115
        self.lines = Lines(self.pipe, on_line or self.seen.append, self.ends.put)
        self.lines.start()

    def end(self):
        fault = self.ends.get(timeout=20)
        wait_until(lambda: self.pipe.closed)
        assert self.ends.empty() and not self.lines.read_until(lambda: False)
        return fault


@pytest.mark.parametrize("with_epoll", [True, False])
def test_lines_in_any_pieces_while_threads_take_turns(with_epoll, monkeypatch):
    if not with_epoll:
        monkeypatch.delattr(select, "epoll", raising=False)
    chance, piped = random.Random(3), Piped()
    wanted = [b"%d" % number * chance.choice([1, 1, 30, 30_000]) for number in range(200)]
    rest = b"\n".join(wanted)
    while rest:
        size = chance.choice([1, 100, 4000, 60_000])
        piped.input.write(rest[:size])
        rest, enough = rest[size:], len(piped.seen) + chance.randrange(3)
        piped.lines.read_until(lambda enough=enough: len(piped.seen) >= enough, 0.001)
    piped.input.close()
    assert (piped.end(), piped.seen) == ("", wanted)


def test_a_file_is_read_like_a_pipe():
    Path("input").write_bytes(b"one\r\n\ntwo")
    piped = Piped(source="input")
    assert (piped.end(), piped.seen) == ("", [b"one\r", b"two"])


@pytest.mark.parametrize("with_epoll", [True, False])
def test_a_pipe_that_doesnt_block_carries_more_than_it_holds(with_epoll, monkeypatch):
    if not with_epoll:
        monkeypatch.delattr(select, "epoll", raising=False)
    source, end = os.pipe()
    os.set_blocking(source, False)
    os.set_blocking(end, False)
    piped, outbox = Piped(source=source), Outbox(os.fdopen(end, "wb"))
    texts = ["x" * 1_000_000, "short"]
    for text in texts:
        outbox.put({"id": text})
    asyncio.run(outbox.aclose())
    assert piped.end() == "" and [json.loads(line)["id"] for line in piped.seen] == texts


@needs_epoll
def test_a_line_past_the_limit_ends_the_reading_for_all(monkeypatch):
    monkeypatch.setattr("tenure.gateway.lines.MAX_LINE_BYTES", 5)
    piped, pieces = Piped(), [b"12345\n123", b"456\nmore\n"]
    assert not piped.lines.read_until(lambda: piped.input.write(pieces.pop(0)) < 0 if pieces else False)
    piped.input.close()
    assert "more than" in piped.end() and piped.seen == [b"12345"]


@needs_epoll
def test_the_attendant_runs_the_call_that_it_reads_and_leaves_the_pipe_to_another():
    attendant, ran, others, go_on = Attendant(), queue.SimpleQueue(), queue.SimpleQueue(), threading.Event()

    def on_line(line):
        reader = threading.current_thread()
        if not attendant.takes(lambda: (ran.put((line, threading.current_thread() is reader)), go_on.wait(20))):
            others.put(line)

    piped = Piped(on_line)
    attendant.start(piped.lines)
    wait_until(piped.lines._turn.locked)
    piped.input.write(b"first\nsecond\n")
    assert (ran.get(timeout=20), others.get(timeout=20)) == ((b"first", True), b"second")
    piped.input.write(b"third\n")
    assert others.get(timeout=20) == b"third"

    dismissal = threading.Thread(target=attendant.dismiss)
    dismissal.start()
    dismissal.join(0.05)
    assert dismissal.is_alive()
    go_on.set()
    dismissal.join()
    piped.input.write(b"too late\n")
    piped.input.close()
    assert piped.end() == "" and ran.empty()
