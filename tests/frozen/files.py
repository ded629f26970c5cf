"""The files of a frozen format, and the way into and out of PostgreSQL."""

import lzma
import os
import re
import subprocess
from pathlib import Path

from tests.support import postgres

HOME = Path(__file__).parent
SQLITE, DUMP, EXPORT = "sqlite.db.xz", "postgres.sql.xz", "export.jsonl.xz"
CHECKPOINT, ANSWERS = "checkpoint.txt", "answers.json"
SCHEMA = "frozen_schema"

# Comments, and what only some versions of PostgreSQL understand.
_OF_THE_DUMPER = re.compile(rb"^(--.*|\\(un)?restrict .*|SET transaction_timeout.*)\n", re.MULTILINE)


def thawed(file):
    return lzma.decompress(file.read_bytes())


def dump(store, *options):
    """Plain SQL, in which the store's schema is called `SCHEMA`."""
    url, name = store.split("?schema=")
    text = _client("pg_dump", url, "--no-owner", "--no-privileges", f"--schema={name}", *options)
    return re.sub(rf"\b{name}\b".encode(), SCHEMA.encode(), _OF_THE_DUMPER.sub(b"", text))


def load(text, store):
    url, name = store.split("?schema=")
    options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-"]
    _client("psql", url, *options, given=text.replace(SCHEMA.encode(), name.encode()))


def _client(program, url, *options, given=None):
    legible = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}  # so that a dump can be searched
    command = [postgres.binaries() / program, f"--dbname={url}", *options]
    done = subprocess.run(command, input=given, capture_output=True, env=legible)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
