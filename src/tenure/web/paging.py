"""The parameters and the shape that every list shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import Field

from tenure.web.shapes import Shape

S = TypeVar("S", bound=Shape)

Limit = Annotated[int, Query(ge=1, le=200, description="The most items in the page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
PositionCursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description="The `next` of the page before.")]

PAGE = 50


class Page(Shape, Generic[S]):
    items: list[S]
    next: str | None = Field(description="The `cursor` of the next page, or null at the end.")


def position_in(cursor: str | None) -> int | None:
    return None if cursor is None else int(cursor)


def by_position(shape: type[S], found: Sequence[Any], limit: int) -> Page[S]:
    """`found` is in the page's order, and has one more than `limit` if there is a next page."""
    items = [shape.model_validate(each) for each in found[:limit]]
    return Page(items=items, next=str(found[limit - 1].position) if len(found) > limit else None)
