"""Who a run is for, or who answers an approval."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from governed.errors import InputError
from governed.formats import strict_json


@dataclass(frozen=True, slots=True)
class Principal:
    """Someone whom your application has authenticated. The id and the tenant go into the ledger.

    Nobody sees or answers anything of another tenant's, and two tenants' users may have the same id.
    """

    id: str
    attributes: Mapping[str, Any] = field(default_factory=dict, hash=False)
    tenant: str | None = None

    def __post_init__(self) -> None:
        if not _is_name(self.id):
            raise InputError("a principal's id must be printable text of 1 to 512 characters")
        if self.tenant is not None and not _is_name(self.tenant):
            raise InputError("a principal's tenant must be printable text of 1 to 512 characters")
        if not isinstance(self.attributes, Mapping):
            raise InputError("a principal's attributes must be a mapping")
        object.__setattr__(self, "attributes", dict(self.attributes))

    @classmethod
    def from_json(cls, text: str) -> Principal:
        """From `{"id": "u-17", "tenant": "acme", "attributes": {"role": "x"}}`. Attributes may stand beside the id."""
        example = 'Write it as {"id": "u-17", "attributes": {"customer_id": "c-9"}}.'
        try:
            data = strict_json.loads(text)
        except ValueError as error:
            raise InputError(f"the principal isn't valid JSON: {error}", example) from None
        if not isinstance(data, dict) or "id" not in data or not isinstance(data.get("attributes", {}), dict):
            raise InputError("the principal must be an object with an id", example)
        identifier, attributes = data.pop("id"), data.pop("attributes", {})
        tenant = str(data["tenant"]) if type(data.get("tenant")) in (str, int) else None
        return cls(identifier, data | attributes, tenant)

    def values(self, attribute: str) -> list[Any]:
        """What the attribute holds: nothing if it is missing, and each item if it is a list.

        `id` is the id, and `tenant` the tenant if there is one.
        """
        if attribute == "tenant" and self.tenant is not None:
            return [self.tenant]
        value = self.id if attribute == "id" else self.attributes.get(attribute)
        if isinstance(value, list | tuple | set | frozenset):
            return [item for item in value if item is not None]
        return [] if value is None else [value]


def owner_of(principal: Principal | None) -> str:
    """The key under which all that is theirs is stored and counted. It is empty for nobody."""
    return owner_key(principal.id, principal.tenant) if principal else ""


def owner_key(identifier: str, tenant: str | None) -> str:
    """No id or tenant holds the separator, so no two people share a key."""
    return identifier if tenant is None else f"{tenant}\x1f{identifier}"


def name_in(owner: str) -> str:
    """The id in a key."""
    return owner.rpartition("\x1f")[2]


def _is_name(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= 512 and text.isprintable()
