"""`governed witness`."""

from __future__ import annotations

import asyncio
from contextlib import closing, suppress
from pathlib import Path

import click

from governed.errors import InputError
from governed.formats.text import inert
from governed_cli.output import note, say
from governed_cli.writing import opened_output


@click.group()
def witness() -> None:
    """Keep a ledger's operator from rewriting it. Someone else runs this: an auditor, or another team."""


@witness.command()
@click.argument("folder", metavar="DIR")
@click.option("--key", metavar="FILE", required=True, help="The witness's own, from `governed keygen`.")
@click.option(
    "--enrol", metavar="FILE.pub", multiple=True, required=True, help="A key that signs ledgers, or a folder of them."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=7380, show_default=True)
def serve(folder: str, key: str, enrol: tuple[str, ...], host: str, port: int) -> None:
    """Cosign each checkpoint that extends all that was seen of its ledger. DIR is the witness's memory."""
    from governed.formats.notes import SigningKey, VerifierKey
    from governed.integrations.extras import needing
    from governed.ledger.vouching.cosigning import Cosigner

    with needing("server", "Serving a witness"):
        from governed.integrations.web.hosting import listen, server_for
        from governed.integrations.web.witnessing import witness_app

    files = [file for each in map(Path, enrol) for file in (sorted(each.glob("*.pub")) if each.is_dir() else [each])]
    if not files:
        raise InputError(f"{enrol[0]} holds no .pub file")
    enrolled = [VerifierKey.load(file) for file in files]
    with closing(Cosigner(Path(folder), SigningKey.load(key), enrolled)) as cosigner:
        listener, url = listen(host, port)
        note(f"Its key as C2SP spells it for cosignatures, which serves as {key}.pub does: {cosigner.key}")
        note(f"Witnessing for {', '.join(each.name for each in enrolled)} at {url}")
        with suppress(KeyboardInterrupt):
            asyncio.run(server_for(witness_app(cosigner)).serve([listener]))


@witness.command("list")
@click.argument("url")
@click.option("--output", "-o", metavar="FILE", help="Keep the signed list, for `--witnessed`.")
def list_seen(url: str, output: str | None) -> None:
    """Show each ledger that a witness has seen."""
    from governed.ledger.vouching.witness_client import fetch_list

    seen = fetch_list(url)
    if output:
        with opened_output(output, []) as stream:
            stream.write(str(seen.note))
    for each in seen.ledgers if output != "-" else ():
        period = " to ".join(time[:19].replace("T", " ") for time in (each.first_seen, each.last_seen))
        refused = f"; {len(each.refused)} refused" if each.refused else ""
        say(inert(f"{each.origin}  {each.latest.size:,} entries, seen from {period}{refused}"))
    if not seen.ledgers:
        note("It has seen no ledger.")
