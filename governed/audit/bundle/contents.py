"""`bundle.json`, and the names that a bundle may hold. Nobody signs it: each of its claims is checked."""

from __future__ import annotations

import re
from typing import Annotated

from msgspec import Meta, Struct

VERSION = 1
INDEX = "bundle.json"
_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"
_LEDGER_FILE = (
    r"[0-9]{12}\.jsonl|checkpoint|later|(checkpoints|pruned)/[0-9]{12}|manifests/[0-9a-f]{64}\.json"
    rf"|vouchers/{_NAME}/[0-9]{{12}}\.(note|tsr)"
)
MEMBER = re.compile(
    r"README\.txt|bundle\.json|report\.html|verify_ledger\.py|(reviews|witnessed)/[0-9]+\.note|reviewed/[0-9]+\.json"
    rf"|keys/[0-9]+\.pub|ledgers/{_NAME}/({_LEDGER_FILE})"
)
Time = Annotated[str, Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z$")]


class ExcerptStart(Struct, frozen=True):
    """As a record of pruning has it."""

    origin: str
    first: int
    prev: str
    frontier: list[bytes]


class BundledLedger(Struct, frozen=True, omit_defaults=True):
    folder: Annotated[str, Meta(pattern=rf"^{_NAME}$")]
    start: ExcerptStart | None = None  # None if it begins where the operator's folder does


class BundleIndex(Struct, frozen=True):
    version: int
    since: Time | None
    until: Time | None
    ledgers: Annotated[list[BundledLedger], Meta(min_length=1)]
