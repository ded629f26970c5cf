"""A TCP relay on loopback between a client and the test's own PostgreSQL, which can lose a message."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.requests = 0
        self._cut = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, marker, *, lose):
        """Breaks the connection that next sends `marker`, and loses the `request` or its `answer`.

        With `silently`, the request is lost and the connection stays up.
        """
        self._cut = (marker, lose)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                deaf = threading.Event()
                for pump in (self._requests, self._answers):
                    threading.Thread(target=self._pump, args=(pump, client, server, deaf), daemon=True).start()

    def _pump(self, pump, client, server, deaf):
        with suppress(OSError):
            pump(client, server, deaf)
        for end in (client, server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _requests(self, client, server, deaf):
        while data := client.recv(1 << 20):
            self.requests += 1
            if self._cut and self._cut[0] in data:
                lose, self._cut = self._cut[1], None
                if lose == "request":
                    return
                if lose == "silently":
                    continue
                deaf.set()
            server.sendall(data)

    def _answers(self, client, server, deaf):
        while (data := server.recv(1 << 20)) and not deaf.is_set():
            client.sendall(data)
