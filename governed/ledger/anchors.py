"""What an auditor brings from elsewhere than the operator's folders. All that is proven rests on these."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from governed.errors import InputError
from governed.formats.notes import VerifierKey
from governed.ledger.checkpoints import Checkpoint, Keys, PathName, verifier_keys
from governed.ledger.vouching.cosignatures import WitnessKey
from governed.ledger.vouching.witness_list import WitnessList

if TYPE_CHECKING:
    from governed.ledger.vouching.timestamps import AuthorityRoots

Files = Iterable[PathName] | PathName


@dataclass(frozen=True, slots=True)
class Anchors:
    """`kept` and `lists` are by the names of their files. One of `witnesses` has signed each list."""

    keys: Sequence[VerifierKey] = ()
    kept: Mapping[str, Checkpoint] = field(default_factory=dict)
    witnesses: Sequence[WitnessKey] = ()
    authorities: AuthorityRoots | None = None
    lists: Mapping[str, WitnessList] = field(default_factory=dict)

    @classmethod
    def load(
        cls,
        keys: Keys = (),
        checkpoints: Files = (),
        witness_keys: Files = (),
        tsa_roots: Files = (),
        witnessed: Files = (),
    ) -> Anchors:
        operators, witnesses = verifier_keys(keys), [WitnessKey.load(file) for file in _names(witness_keys)]
        if both := [each.name for each in witnesses if any(key.public == each.plain.public for key in operators)]:
            raise InputError(f"the key {both[0]} is given both as a ledger's and as a witness's")
        lists = {file: WitnessList.load(file) for file in _names(witnessed)}
        for file, seen in lists.items():
            if seen.signer(witnesses) is None:
                raise InputError(f"{file}: no given witness signed this list", "Name its key: `--witness-key FILE`.")
        kept = {file: Checkpoint.load(file) for file in _names(checkpoints)}
        return cls(operators, kept, witnesses, _authorities(_names(tsa_roots)), lists)

    @property
    def has_third_parties(self) -> bool:
        return bool(self.witnesses or self.authorities)


def _names(files: Files) -> list[str]:
    return [os.fspath(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)]


def _authorities(roots: Sequence[str]) -> AuthorityRoots | None:
    if not roots:
        return None
    from governed.ledger.vouching.timestamps import AuthorityRoots

    return AuthorityRoots(roots)
