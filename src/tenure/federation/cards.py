"""The card by which a system introduces itself."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from tenure.audit.signing import Signed, sign
from tenure.basics.names import brief
from tenure.errors import Invalid
from tenure.federation import forms
from tenure.federation.home import Home

PURPOSE = "tenure.card"

Document: TypeAlias = Signed | Mapping[str, Any] | os.PathLike[str] | str

_NAME = re.compile(r"(?!sys_)[a-z0-9][a-z0-9_-]{0,31}")
_ADDRESS = re.compile(
    r"(https?://(?:[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*|\[[0-9a-f:.]{2,45}\])(?::([0-9]{1,5}))?)/?"
)


class Card(forms.Form, frozen=True, kw_only=True):
    version: Literal[1]
    system_id: forms.SystemId
    name: str | None
    address: str | None


def make_card(home: Home, name: str | None, address: str | None) -> Signed:
    document = {
        "version": 1,
        "system_id": home.system.id,
        "name": None if name is None else check_peer_name(name),
        "address": None if address is None else check_address(address),
    }
    return sign(home.signer(), document, PURPOSE)


def read_card(given: Document) -> tuple[Card, str]:
    """Returns the card and its key. The signature shows that its maker has the key, and not who that is."""
    signed = Signed.check(given, purpose=PURPOSE, keys=None)
    card = forms.read(Card, signed.document, "card")
    if card.system_id != signed.system_id:
        raise forms.malformed("card", "its key is named for another system")
    return card, signed.key


def check_peer_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise Invalid(f"A peer's name is up to 32 of a-z, 0-9, _ and -, as in 'acme'; not {brief(name)}.")
    return name


def check_address(address: object) -> str:
    match = _ADDRESS.fullmatch(address.lower()) if isinstance(address, str) and len(address) < 300 else None
    if match is None or not 0 < int(match[2] or 1) < 2**16:
        raise Invalid(
            f"An address is a scheme, a host and a port, as in https://acme.example:8443, with no path or user; "
            f"not {brief(address)}."
        )
    return match[1]
