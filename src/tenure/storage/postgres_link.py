"""One connection to PostgreSQL."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import psycopg
from psycopg import generators, pq
from psycopg.pq.abc import PGresult

from tenure.storage.interface import Row


class Link:
    """Values are bound on the client, so several statements can share one round trip."""

    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self.connection = connection
        self.cursor = psycopg.ClientCursor(connection)
        self._prepared: dict[bytes, bytes] = {}

    def bind(self, sql: str, values: Sequence[Any]) -> str:
        return self.cursor.mogrify(sql, values)

    def ask(self, sql: bytes, values: list[bytes], *, prepared: bool) -> bool:
        """Runs one statement that gives a boolean, with its values in binary form."""
        pgconn, binary = self.connection.pgconn, [1] * len(values)
        if not prepared:
            pgconn.send_query_params(sql, values, None, binary)
            return self._result().get_value(0, 0) == b"t"
        if sql not in self._prepared:
            # Named for its text, as behind a pooler other systems share the server's connections.
            name = b"tenure_" + sha256(sql).hexdigest()[:32].encode()
            pgconn.send_prepare(name, sql)
            self._result()
            self._prepared[sql] = name
        pgconn.send_query_prepared(self._prepared[sql], values, binary)
        return self._result().get_value(0, 0) == b"t"

    def _result(self) -> PGresult:
        results: list[PGresult] = self.connection.wait(generators.execute(self.connection.pgconn))
        for result in results:  # a failure of the commit itself comes after the row
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        return results[0]

    def is_idle(self) -> bool:
        return self.connection.pgconn.transaction_status == pq.TransactionStatus.IDLE

    def close(self) -> None:
        self.connection.close()
