"""Proving one entry, and checking a proof or a sample with no ledger at hand."""

from __future__ import annotations

import sys
from collections import Counter
from typing import TYPE_CHECKING

import click

from governed.formats.text import inert
from governed_cli.ledger.examining import Names, print_unproven
from governed_cli.ledgers import EXIT_CODES, counted, folder_argument, print_status
from governed_cli.output import say
from governed_cli.writing import opened_output, output_option

if TYPE_CHECKING:
    from governed.audit.populations.sample_checking import CheckedRow
    from governed.ledger.findings import Status
    from governed.ledger.proofs import Proof

_ROW_WORDS = {"ok": "agrees with", "failed": "differs from", "incomplete": "can't be worked out from"}
_COUNT_WORDS: dict[Status, str] = {"ok": "in agreement", "failed": "different", "incomplete": "not worked out"}


@click.command()
@folder_argument
@click.argument("seq", type=int)
@output_option
def prove(folder: str, seq: int, output: str) -> None:
    """Write a file that shows one entry to be in the ledger, and shows no other."""
    from governed.ledger import proofs

    text = proofs.prove(folder, seq).to_json()
    with opened_output(output, [folder]) as stream:
        stream.write(text)


@click.command("check-proof")
@click.argument("file")
@click.option("--key", "keys", metavar="FILE.pub", multiple=True, required=True, help="The ledger's verifier key.")
def check_proof(file: str, keys: Names) -> None:
    """Check a file from `prove` or `sample`, and print each entry that it proves. It needs no ledger.

    A sample's rows are worked out again from their entries. Exits 1 if one differs, and 3 if one lacks a proof.
    """
    from governed.audit.populations.sample_checking import BEYOND_A_SAMPLE, check_sample
    from governed.ledger.checkpoints import verifier_keys
    from governed.ledger.findings import worst
    from governed.ledger.proofs import load_proofs

    known, proofs = verifier_keys(keys), load_proofs(file)
    if (rows := check_sample(file, known)) is None:
        _print_entry(proofs[0].check(known)["seq"], proofs[0])
        return
    for number, row in enumerate(rows, 1):
        _print_row(number, row)
    statuses, entries = Counter(row.status for row in rows), {each.place for row in rows for each in row.entries}
    parts = ", ".join(f"{statuses[each]:,} {words}" for each, words in _COUNT_WORDS.items() if each in statuses)
    proven = counted(len(entries), "proven entry", "proven entries")
    print_status(worst(statuses), f"{file}: {counted(len(rows), 'row')} held to {proven}: {parts}")
    print_unproven([BEYOND_A_SAMPLE])
    sys.exit(EXIT_CODES[worst(statuses)])


def _print_row(number: int, row: CheckedRow) -> None:
    print_status(row.status, f"row {number}, {inert(row.id)}, {_ROW_WORDS[row.status]} its proven entries")
    for text in (*row.differences, *row.lacking):
        say(f"  {inert(text)}")
    if row.unproven:
        print_unproven([f"These entries don't give its {', '.join(f'`{name}`' for name in row.unproven)}."])
    for each in row.entries:
        _print_entry(each.seq, each.proof, indent="    ")


def _print_entry(seq: int, proof: Proof, indent: str = "") -> None:
    head = proof.checkpoint
    say(indent, nl=False)
    print_status("ok", f"this is entry {seq} among the {head.size:,} signed ones of {inert(head.origin)}")
    say(indent + proof.line)
