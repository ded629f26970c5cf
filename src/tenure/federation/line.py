"""The line to one peer: a signed request out, and a signed answer back."""

from __future__ import annotations

import http.client
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from tenure.basics.names import printable
from tenure.errors import Blocked, Invalid, TenureError, Unavailable
from tenure.federation import forms, messages, pins, refusals, witnessing
from tenure.federation.home import Home
from tenure.federation.messages import Answer, Frame, Reply
from tenure.journal.view import Commit
from tenure.projections.peers import PeerRow

T = TypeVar("T")

TIMEOUT = 30.0


class Line:
    def __init__(self, home: Home, peer: pins.Peer | str, timeout: float = TIMEOUT) -> None:
        self._home = home
        self.timeout = timeout
        self._they_hold: int | None = None
        self.row: PeerRow = home.read(lambda view: pins.find(view, peer))
        self.they_say: str | None = None  # that our own history has diverged

    def ask(self, route: str, content: Any, kind: type[T], *, sending: Callable[[], object] | None = None) -> T:
        """The first request witnesses the peer, and the second lets it witness us.

        `sending` is called once the connection stands, before anything is sent.
        """
        home, row, path = self._home, self.row, f"/peer/{route}"
        signer, since = home.signer(), self._they_hold
        frame = Frame(
            rotations=home.rotations(),
            witnessed=witnessing.held_size(row) if since is None else None,
            history=None if since is None else home.read(lambda view: witnessing.own_history(view, signer, since)),
            content=content,
        )
        body = msgspec.json.encode(frame)
        if len(body) > messages.LARGEST_REQUEST:
            raise Invalid(f"A request to a peer holds up to {messages.LARGEST_REQUEST} bytes. Send less at a time.")
        headers = messages.sign_request(signer, row.id, path, body, home.now)
        reply = self._post(path, headers, body, sending)
        try:
            answer = self._take_in(reply, messages.fingerprint(path, headers, body), frame.witnessed)
            if answer.refusal is None:
                return forms.read(kind, answer.content, "answer")
        except Blocked as doubt:
            if "signature" not in reply.headers:
                raise self._no_answer(f"HTTP {reply.status} with no signature. Check that it serves peers") from None
            with suppress(TenureError):
                cause = doubt.code
                home.commit(lambda commit: refusals.record(home, commit, cause, "answer", row.id))
            raise self._no_answer(str(doubt).rstrip(".")) from None
        if answer.refusal.code == "replayed":  # so a copy of it got there first
            raise self._no_answer("the request arrived twice")
        raise Blocked(f"{row.name} refused: {printable(answer.refusal.message)}", code=answer.refusal.code)

    def _post(self, path: str, headers: dict[str, str], body: bytes, sending: Callable[[], object] | None) -> Reply:
        """One connection to the pinned address. No proxy is used, no redirect followed, and nothing sent twice."""
        row = self.row
        if row.address is None:
            raise Invalid(f"The peer {row.name} has no address. Add its card again, with --address.")
        scheme, _, host = row.address.partition("://")
        connect = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
        with closing(connect(host, timeout=self.timeout)) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise Unavailable(
                    f"Can't reach {row.name} at {row.address}: {error.strerror or error}. Check that it is serving.",
                    code="unreachable",
                ) from None
            if sending:
                sending()
            try:
                with _cut_after(self.timeout, connection.sock):
                    connection.request("POST", path, body, headers)
                    with connection.getresponse() as response:
                        return self._whole(response)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise self._no_answer(f"the connection failed ({type(error).__name__})") from None

    def _whole(self, response: http.client.HTTPResponse) -> Reply:
        """A part of an answer would fail its signature, and the peer would be blamed for a forgery."""
        body = response.read(messages.LARGEST_ANSWER + 1)
        if len(body) > messages.LARGEST_ANSWER:
            raise self._no_answer(f"it is longer than {messages.LARGEST_ANSWER} bytes")
        if response.length:  # what was announced, and hasn't come
            raise http.client.IncompleteRead(b"", response.length)
        return Reply(response.status, {name.lower(): value for name, value in response.getheaders()}, body)

    def _take_in(self, reply: Reply, fingerprint: str, since: int | None) -> Answer:
        home = self._home
        answer, key = messages.check_answer(reply)
        if pins.system_of(key) != self.row.id:
            message = f"{pins.system_of(key)} answers at that address, and not {self.row.id}. Check the address."
            raise Blocked(message, code="wrong_sender")
        if answer.request != fingerprint:
            raise Blocked("The answer is to another request. Check what lies on the way.", code="replayed")
        history = answer.history
        # Or a peer could hide a fork by saying nothing of its ledger.
        if since is not None and answer.refusal is None and (history is None or history.since != since):
            raise forms.malformed("answer", "it lacks the checkpoint and the proof that were asked for")
        shown = history and witnessing.signed_checkpoint(history.checkpoint, key)

        def work(commit: Commit) -> tuple[str | None, PeerRow]:
            row = pins.admit(home, commit, key, answer.rotations)
            news = witnessing.witness(home, commit, row, history, shown) if history and shown else None
            return news, pins.find(commit, row.id)

        news, self.row = home.commit(work)
        witnessing.warn(self.row.name, news)
        self._they_hold, self.they_say = answer.witnessed, answer.diverged
        return answer

    def _no_answer(self, cause: str) -> Unavailable:
        return Unavailable(
            f"No good answer came from {self.row.name} at {self.row.address}: {cause}.", code="no_answer"
        )


@contextmanager
def _cut_after(seconds: float, line: socket.socket) -> Iterator[None]:
    """A socket's timeout begins again with each byte, so a peer that dripped its answer could hold us for good."""
    late = threading.Event()

    def cut() -> None:
        late.set()
        with suppress(OSError):
            socket.socket.shutdown(line, socket.SHUT_RDWR)  # beneath TLS, whose state is the reading thread's

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if late.is_set():
            raise TimeoutError


def witness_both_ways(home: Home, peer: pins.Peer | str) -> Line:
    line = Line(home, peer)
    for _ in range(2):
        line.ask("witness", {}, forms.Form)
    return line
