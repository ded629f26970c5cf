"""The life of the system that is frozen, a chapter to a file. Each works on `STORE`, in the current folder."""

from contextlib import contextmanager

import tenure

STORE = "tenure.db"
OWNER = "human:owner"
GENERATIONS = (3, 4)
QUOTE = tenure.Provenance("signed_quote", source="Q-1042.pdf", verified_by="human")
HEARSAY = tenure.Provenance("email", source="msg-17", verified_by="agent")


@contextmanager
def a_day_of(app, clock, store=STORE):
    clock.advance(days=1)
    with tenure.open(store, clock=clock) as system, system.boot(app, generation=GENERATIONS) as run:
        yield run


def raised(kind, action, *arguments, **options):
    """The error of something that must fail."""
    try:
        action(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{action} didn't raise {kind.__name__}")


def held(write, *arguments, **options):
    return raised(tenure.NeedsReview, write, *arguments, **options).proposal_id
