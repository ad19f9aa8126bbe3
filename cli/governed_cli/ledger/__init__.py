"""`governed ledger`. Each command imports what it needs when it runs, so that `verify` starts at once."""

from __future__ import annotations

import click

from governed_cli.ledger import entry_proofs, evidence, exporting, handing_over, keeping, reading

_COMMANDS = [
    *(evidence.verify, evidence.audit, evidence.report, entry_proofs.prove, entry_proofs.check_proof),
    *(reading.show, exporting.export, handing_over.sample, handing_over.bundle),
    *(keeping.seal, keeping.prune, keeping.erase, keeping.catch_up),
]


@click.group(commands=_COMMANDS)
def ledger() -> None:
    """Verify, audit and read ledgers. DIR defaults to .governed/ledger, and to read, it may be a bundle."""
