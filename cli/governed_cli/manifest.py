"""`governed manifest`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

import click

from governed.errors import InputError
from governed.formats.notes import SigningKey
from governed.formats.text import inert
from governed.manifest import Manifest
from governed.manifest.manifest import yaml_of
from governed.review.gate.reviews import kept_manifest, sign
from governed.review.gate.ruling import Pair, paired, rule
from governed.review.gate.sources import Disk, GitRef, Source, manifests_at
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import Approvals
from governed.review.render import inspection
from governed.review.render.text_report import change_lines
from governed_cli.agents import agent_argument, load_agent
from governed_cli.approval_warnings import warnings_on
from governed_cli.compiling import compile_apart
from governed_cli.gating import Footing, conclude, gate_options, impact_options, reviews_option, with_impact
from governed_cli.output import note, say
from governed_cli.writing import opened_output, output_option


@click.group()
def manifest() -> None:
    """Compile, read, compare and approve what agents may do."""


@manifest.command()
@agent_argument
@output_option
@click.option("--format", "form", type=click.Choice(["json", "yaml"]), help="Default: JSON, unless FILE ends in .yaml.")
def generate(agent: str, profile: str | None, output: str, form: str | None) -> None:
    """Compile an agent to its manifest."""
    from governed.agent.definition import compiled

    loaded = load_agent(agent, profile)
    made = loaded.manifest()
    as_yaml = form == "yaml" or (form is None and output.endswith((".yaml", ".yml")))
    text = yaml_of(made) if as_yaml else made.to_json()
    if output == "-":
        click.echo(text.encode(), nl=False)
        return
    with opened_output(output, compiled(loaded).own_files, "the agent") as stream:
        stream.write(text)
    note(f"Wrote {output}: {made.name} {made.hash}")


@manifest.command()
@click.argument("file")
@click.option("--format", "form", type=click.Choice(list(inspection.FORMATS)), default="text", help="Default: text.")
def inspect(file: str, form: str) -> None:
    """Show who can do what, how it is enforced, and the risks."""
    say(inspection.FORMATS[form](Manifest.load(file)))


@manifest.command()
@click.argument("old")
@click.argument("new")
@gate_options
@impact_options
def diff(
    old: str,
    new: str,
    base: str | None,
    trust: str | None,
    reviews: str,
    form: str,
    ledgers: tuple[str, ...],
    examples: bool,
) -> None:
    """Compare two manifests, or two folders of them. No agent's code is run.

    Exits 1 if NEW widens without review, exceeds the ceiling or breaks a claim.
    """
    footing = Footing.read(base, trust, reviews)
    pairs, gone = _both(footing.base or Disk(), old, new)
    conclude(with_impact(footing.report(pairs, gone, sees_all=False), pairs, ledgers, examples), form)


@manifest.command()
@agent_argument
@click.option("--manifest", "file", metavar="FILE", required=True, help="The committed manifest.")
@gate_options
def verify(
    agent: str, profile: str | None, file: str, base: str | None, trust: str | None, reviews: str, form: str
) -> None:
    """Check that FILE is what AGENT compiles to, and that it doesn't widen without review.

    Without --base, whoever can regenerate FILE can pass. Exits 1 if it is stale, widened or above the ceiling.
    """
    footing, committed = Footing.read(base, trust, reviews), Manifest.load(file)
    old = manifests_at(footing.base or Disk(), file).get(".")
    compiled = compile_apart(agent, profile)
    conclude(footing.report([Pair(file, old, compiled, stale=compiled != committed)], {}, sees_all=False), form)


@manifest.command()
@click.argument("old")
@click.argument("new")
@click.option("--key", metavar="FILE", required=True, help="Your private key.")
@click.option("--base", metavar="GITREF", help="Read OLD from this ref.")
@click.option(
    "--trust", metavar="FILE", help="Warn by its reviewers, ceiling and claims. Default: trust.yaml, if here."
)
@reviews_option
def approve(old: str, new: str, key: str, base: str | None, trust: str | None, reviews: str) -> None:
    """Sign the widening from OLD to NEW, and no other. For a new agent, OLD is `none`.

    It warns if the gate would still fail, and signs all the same.
    """
    signer, ref = SigningKey.load(key), None if base is None else GitRef(base)
    pairs, _ = paired({}, _by_file(new, _existing(new))) if old == "none" else _both(ref or Disk(), old, new)
    rulings = [rule(pair, Trust(), Approvals()) for pair in pairs]
    signs = any(ruling.comparison.widened for ruling in rulings)
    warnings = warnings_on(pairs, signer.verifier, base, trust, reviews) if signs else []
    for pair, ruling in zip(pairs, rulings, strict=True):
        if not ruling.comparison.widened:
            say(f"{ruling.agent} ({pair.file}) doesn't widen, so there is nothing to sign.")
            continue
        for line in (f"{ruling.agent} ({pair.file}):", *change_lines(ruling)):
            say(inert(line))
        file = sign(pair.step, signer, reviews, ref.commit if ref else None)
        say(f"Signed as {signer.verifier.name}. Commit {file} and {kept_manifest(reviews, pair.new.hash)}.")
    for warning in warnings:
        say(inert(f"WARNING  {warning}"), fg="yellow")


def _by_file(path: str, manifests: Mapping[str, Manifest]) -> dict[str, Manifest]:
    return {os.path.normpath(os.path.join(path, name)): each for name, each in manifests.items()}


def _existing(path: str) -> dict[str, Manifest]:
    if not (found := manifests_at(Disk(), path)):
        raise InputError(f"{path}: there is no manifest here", "Make one with `governed manifest generate`.")
    return found


def _both(source: Source, old: str, new: str) -> tuple[list[Pair], dict[str, Manifest]]:
    """The pairs, and the old manifests that are gone. What a git ref or a folder doesn't have yet is new."""
    is_file = isinstance(source, Disk) and not os.path.isdir(old)
    before, after = _existing(old) if is_file else manifests_at(source, old), _existing(new)
    if before and ("." in before) != ("." in after):
        raise InputError(f"of {old} and {new}, one is a file and one a folder", "Compare two of a kind.")
    pairs, gone = paired(before, after)
    return [replace(it, file=os.path.normpath(os.path.join(new, it.file))) for it in pairs], _by_file(old, gone)
