"""`governed init`."""

from __future__ import annotations

import shlex
import socket
from pathlib import Path

import click

from governed.errors import InputError
from governed_cli.output import say

STARTER = Path(__file__).parent / "starter"
FILES = {
    "agent.yaml": "agent.yaml",
    "policy.yaml": "policy.yaml",
    "trust.yaml": "trust.yaml",
    "notes/welcome.md": "notes/welcome.md",
    ".github/workflows/governed.yml": "workflow.yml",
}
MANIFESTS = {"manifest.json": None, "manifest.live.json": "live"}  # each profile has its own
KEY = ".governed/signing.key"


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Start a project: an agent, a policy, manifests, a signing key, a trust file and a CI workflow."""
    from governed import Agent
    from governed.formats.notes import SigningKey

    if taken := [name for name in (*FILES, *MANIFESTS) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already, so nothing was written", "Name an empty folder.")
    for name, source in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((STARTER / source).read_bytes())
    for name, profile in MANIFESTS.items():
        (folder / name).write_bytes(Agent.load(folder / "agent.yaml", profile=profile).manifest().to_json().encode())
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*.key\n__pycache__/\n")
    (folder / KEY).parent.mkdir(exist_ok=True)
    (folder / KEY).with_name(".gitignore").write_text("*\n")
    if not (folder / KEY).exists():
        SigningKey.generate(f"{socket.gethostname()}/ledger").save(folder / KEY)
    say(f"Wrote {', '.join([*FILES, *MANIFESTS])} and {KEY}.\n\nNext:")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}")
    say('  governed run agent.yaml "What do the notes say?"')
    say(f"  governed ledger verify .governed/ledger --key {KEY}.pub")
    say("  git init && governed gate")
    say("  governed serve agent.yaml --carry-over")
