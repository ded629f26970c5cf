"""On whose word a fact is held."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

CORE_FIELDS = ("type", "source", "verified_by")


class Provenance(Mapping[str, Any]):
    """The kind of evidence, where it is, who checked it, and any further fields, such as a document's date.

    Fields read as attributes and as a mapping.
    """

    __slots__ = ("_fields",)
    _fields: dict[str, Any]

    def __init__(
        self, type: str | None = None, source: str | None = None, verified_by: str | None = None, **more: Any
    ) -> None:
        core = {"type": type, "source": source, "verified_by": verified_by}
        object.__setattr__(self, "_fields", {k: v for k, v in core.items() if v is not None} | more)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Provenance:
        """It keeps `fields` itself, so nobody else may change them."""
        provenance = object.__new__(cls)
        object.__setattr__(provenance, "_fields", fields)
        return provenance

    @property
    def type(self) -> str | None:
        return self._fields.get("type")

    @property
    def source(self) -> str | None:
        return self._fields.get("source")

    @property
    def verified_by(self) -> str | None:
        return self._fields.get("verified_by")

    def __getattr__(self, name: str) -> Any:
        if name != "_fields" and name in self._fields:
            return self._fields[name]
        raise AttributeError(f"This provenance has no field {name!r}.")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A provenance can't be changed. Make a new one.")

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return hash((self.type, self.source, self.verified_by))

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance.of, (self._fields,)

    def __repr__(self) -> str:
        return f"Provenance({', '.join(f'{name}={value!r}' for name, value in self._fields.items())})"


def lacking(provenance: Mapping[str, Any] | None, demanded: tuple[str, ...]) -> list[str]:
    """The demanded fields that are absent or blank."""
    missing = []
    for name in demanded:
        field = provenance.get(name) if provenance else None
        if field is None or (type(field) is str and not field.strip()):
            missing.append(name)
    return missing
