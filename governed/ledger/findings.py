"""What checking a ledger reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from governed.ledger.period import in_utc

Status = Literal["ok", "incomplete", "failed"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that is wrong. `check` names the check that found it."""

    check: str
    message: str
    file: str = ""
    line: int | None = None
    seq: int | None = None

    def __str__(self) -> str:
        place = self.file + (f":{self.line}" if self.line else "") + ("" if self.seq is None else f" (seq {self.seq})")
        return f"{place}: {self.message}" if place else self.message


@dataclass(frozen=True, slots=True)
class Vouched:
    """The last word of one witness or authority: the ledger's first `size` entries existed by this time."""

    by: str
    size: int
    time: str

    def __str__(self) -> str:
        return f"{self.by} vouches for the entries up to seq {self.size - 1}, by {in_utc(self.time)}"


@dataclass(slots=True)
class Verification:
    """`ok` only if nothing was found or is `open` and, when keys were given, every entry is signed. See `unproven`."""

    folder: str
    origin: str = ""
    first: int = 0  # the `seq` of the first entry that is here; those before it were pruned
    entries: int = 0  # whose chain holds
    head: str = ""  # the hash of the last of them
    manifests: list[str] = field(default_factory=list)
    signed_by: list[str] = field(default_factory=list)
    unsigned: int = 0  # entries after the checkpoint, counted only when keys were given
    findings: list[Finding] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)  # what these checks could not show
    began: str = ""  # the times of the first entry, of the last, and of the last that a given key signed
    ended: str = ""
    signed_until: str = ""
    vouched: list[Vouched] = field(default_factory=list)
    open: list[Finding] = field(default_factory=list)  # what was asked for, and isn't shown

    @property
    def status(self) -> Status:
        return "failed" if self.findings else "incomplete" if self.unsigned or self.open else "ok"

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __bool__(self) -> bool:
        return self.ok


def describe_adoption(entry: Mapping[str, object]) -> str:
    """What a `ledger.adopted` entry admits."""
    first, end = entry.get("from"), entry.get("to")
    if not (isinstance(first, int) and isinstance(end, int)):
        return "Entries before a ledger.adopted that names no range were signed with their writer unknown."
    entries = f"The entry at seq {first} was" if end == first + 1 else f"The entries from seq {first} to {end - 1} were"
    return f"{entries} signed with the writer unknown: it may have been anyone who could write to the folder."


def describe_pruning(first: int) -> str:
    return f"The {first:,} entries before these were pruned. Verify their archive too."


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=("ok", "incomplete", "failed").index)
