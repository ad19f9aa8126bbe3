"""The commands that check evidence."""

from __future__ import annotations

import sys

import click

from governed.formats.text import inert
from governed_cli.agents import json_option
from governed_cli.ledgers import (
    EXIT_CODES,
    counted,
    folder_argument,
    folders_argument,
    kept_option,
    keys_option,
    print_status,
    print_verification,
    trust_options,
    verification_data,
    verify_folders,
)
from governed_cli.output import print_json, say
from governed_cli.writing import opened_output, output_option

Names = tuple[str, ...]


@click.command()
@folders_argument
@keys_option
@kept_option
@json_option
def verify(folders: Names, keys: Names, kept: Names, as_json: bool) -> None:
    """Check the chain, the manifests and the signature.

    Exits 1 for a finding, and 3 when a key is given and the last entries aren't signed yet.
    """
    from governed.ledger.findings import worst

    results = verify_folders(folders, keys, kept)
    status = worst(result.status for result in results)
    if as_json:
        print_json({"status": status, "ledgers": [verification_data(result) for result in results]})
    else:
        for result in results:
            print_verification(result)
    sys.exit(EXIT_CODES[status])


@click.command()
@folders_argument
@keys_option
@kept_option
@trust_options
@click.option("--payload-key", metavar="FILE", help="Decide business rules again from their sealed facts too.")
@json_option
def audit(
    folders: Names, keys: Names, kept: Names, trust: str | None, reviewed: Names, payload_key: str | None, as_json: bool
) -> None:
    """Verify, then decide every call again from its manifest.

    Also finds outcomes with no decision, decisions with no outcome, and approvals used twice. Exits 1 for a finding,
    and 3 when something can't be judged yet.
    """
    from dataclasses import asdict

    from governed.audit.auditing import Auditor

    result = Auditor(verify_folders(folders, keys, kept), payload_key).run(trust, reviewed)
    if as_json:
        ledgers = [verification_data(each) for each in result.ledgers]
        print_json({"status": result.status, **asdict(result), "ledgers": ledgers})
        sys.exit(EXIT_CODES[result.status])
    for each in result.ledgers:
        print_verification(each)
    decisions = f"{counted(result.recomputed, 'decision')} recomputed and {result.attested:,} attested"
    print_status(result.status, f"{counted(result.runs, 'run')}, {decisions}, {counted(result.approvals, 'approval')}")
    for finding in (*result.findings[sum(len(each.findings) for each in result.ledgers) :], *result.open):
        say(f"  {inert(str(finding))}")
    if trust is None:
        say("  Not proven: With no trust file, the manifests may never have been reviewed.", dim=True)
    sys.exit(EXIT_CODES[result.status])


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
    """Check a file from `prove`, and print its entry. It needs no ledger."""
    from governed.ledger.proofs import Proof

    proof = Proof.load(file)
    seq, head = proof.check(keys)["seq"], proof.checkpoint
    print_status("ok", f"this is entry {seq} among the {head.size:,} signed ones of {inert(head.origin)}")
    say(proof.line)


@click.command()
@folders_argument
@keys_option
@kept_option
@trust_options
@click.option("--output", "-o", metavar="FILE", default="report.html", show_default=True)
def report(folders: Names, keys: Names, kept: Names, trust: str | None, reviewed: Names, output: str) -> None:
    """Audit, and write the result and every run into one HTML file. Exits as `audit` does."""
    from governed.audit.auditing import Auditor
    from governed.audit.report.digest import Digest
    from governed.audit.report.page import render

    digest = Digest()
    result = Auditor(verify_folders(folders, keys, kept)).run(trust, reviewed, digest.observe)
    with opened_output(output, folders) as stream:
        stream.write(render(result, digest, with_trust=trust is not None))
    if output != "-":
        print_status(
            result.status, f"{output}: {counted(result.runs, 'run')}, {counted(len(result.findings), 'finding')}"
        )
    sys.exit(EXIT_CODES[result.status])
