"""Online backup: a copy of one moment, as an SQLite file that can be opened as it is."""

from __future__ import annotations

import os

from tenure.audit.inspector import Inspector
from tenure.audit.verify import Progress
from tenure.basics.files import PathLike
from tenure.errors import Corrupt, Invalid
from tenure.journal.journal import Journal
from tenure.journal.search import pages
from tenure.storage import database_at, is_url


def back_up(journal: Journal, path: PathLike, progress: Progress | None) -> None:
    if is_url(path):
        raise Invalid("A backup is a file. To copy into PostgreSQL, use `tenure export` and `tenure init --from`.")
    target = database_at(path)
    if journal.database.copy_to(os.path.expanduser(path)):
        return
    with journal.view() as view, target.creating() as (copy, _):
        inspector = Inspector(copy)
        for page in pages(view.reader, 0, view.position):
            for row in page:
                copy.append(row)
                inspector.inspect(row)
            if progress:
                progress(inspector.position, view.position)
        if inspector.findings:
            raise Corrupt(f"The ledger is damaged, so no backup was made. {inspector.findings[0]}")
        copy.execute("INSERT INTO meta VALUES ('system_id', ?), ('copy', 'backup')", (journal.system_id,))
