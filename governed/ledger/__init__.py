"""The ledger: a folder of hash-chained entries, written before anything runs and verified offline.

`records` has each type of entry. `ledger` is the public face of `recorder`, which appends with `writer` and signs with
`sealing`. `verifying` checks, with `chain`, `merkle` and `checkpoints`, and loads none of those. `several` checks
ledgers together against the auditor's `anchors`, and `vouching` has all about witnesses. `proofs` shows one
entry alone, and `retention` prunes and erases. docs/ledger-format.md gives every byte.
"""

from typing import TYPE_CHECKING

from governed.formats.notes import Signer, VerifierKey
from governed.lazy import lazily

if TYPE_CHECKING:
    from governed.ledger.findings import Finding, Verification
    from governed.ledger.ledger import Ledger
    from governed.ledger.verifying import verify
else:
    __getattr__ = lazily(
        __name__, {"findings": ("Finding", "Verification"), "ledger": ("Ledger",), "verifying": ("verify",)}
    )

__all__ = ["Finding", "Ledger", "Signer", "Verification", "VerifierKey", "verify"]
