"""Whether a witness or an authority would vouch for a ledger here, found in a way that leaves no trace in either."""

from __future__ import annotations

import os
from contextlib import closing
from http import HTTPStatus

from governed.errors import LedgerError
from governed.formats.notes import Signer
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.merkle import Frontier
from governed.ledger.vouching.requesting import ThirdParty


def probe_witness(url: str, signer: Signer, origin: str | None) -> str:
    """Raises `LedgerError`. A witness checks the signature before the sizes, so an impossible size tries the key alone.

    Its refusal of the size, and not of the key, is the good answer. What is signed is true of every ledger.
    """
    with closing(ThirdParty("witness", url)) as witness:
        empty = Checkpoint.sign(
            f"governed-doctor/{os.urandom(8).hex()}" if origin is None else origin, Frontier(), signer
        )
        reply = witness.request("/add-checkpoint", f"old 1\n\n{empty.note}".encode())
    if reply.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        advice = f"Check the URL, and ask its keeper to enrol {signer.verifier}."
        raise LedgerError(f"{witness.name} doesn't take this ledger: {reply}", advice)
    if reply.status != HTTPStatus.BAD_REQUEST:
        raise LedgerError(f"{witness.name} answered as no witness would: {reply}", "Check the URL.")
    return f"{witness.name} answers, and takes the key {signer.verifier.name}"


def probe_authority(url: str) -> str:
    """Raises `GovernedError`."""
    from governed.ledger.vouching.timestamps import stamp

    with closing(ThirdParty("timestamp authority", url)) as authority:
        stamp(authority, os.urandom(16))
    return f"{authority.name} gives timestamps"
