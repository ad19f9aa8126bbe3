"""`governed manifest`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import click

from governed.errors import InputError
from governed.formats.notes import SigningKey
from governed.manifest import Manifest
from governed.manifest.manifest import yaml_of
from governed.review import compare
from governed.review.gate.change_history import ChangeHistory
from governed.review.gate.reviews import FOLDER, read_reviews, sign
from governed.review.gate.ruling import Ruling, paired, removal, rule, step_between
from governed.review.gate.sources import Disk, GitRef, Source, manifests_at
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import Approvals
from governed.review.render import inspection, reports
from governed_cli.agents import agent_argument, load_agent
from governed_cli.compiling import compile_apart
from governed_cli.output import FINDING, FINE, note, say
from governed_cli.writing import opened_output, output_option

base_option = click.option("--base", metavar="GITREF", help="Read the old manifest and the trust file from this ref.")
trust_option = click.option("--trust", metavar="FILE", help="Who may approve a widening, and the ceiling.")
reviews_option = click.option("--reviews", metavar="DIR", default=FOLDER, show_default=True, help="Signed reviews.")
format_option = click.option("--format", "form", type=click.Choice(list(reports.FORMATS)), default="text")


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
@click.option("--format", "form", type=click.Choice(list(inspection.FORMATS)), default="text")
def inspect(file: str, form: str) -> None:
    """Show who can do what, how it is enforced, and the risks."""
    say(inspection.FORMATS[form](Manifest.load(file)))


@manifest.command()
@click.argument("old")
@click.argument("new")
@base_option
@trust_option
@reviews_option
@format_option
def diff(old: str, new: str, base: str | None, trust: str | None, reviews: str, form: str) -> None:
    """Compare two manifests, or two folders of them. No agent's code is run.

    Exits 1 if NEW widens without review, or exceeds the ceiling.
    """
    source = _source(base)
    before, after = _both(source, old, new)
    trusted, signed = _trust(source, trust), _approvals(source, reviews) if trust else Approvals()
    pairs = dict(paired(before, after))
    rulings = [rule(was, after[name], _file(new, name), trusted, signed) for name, was in pairs.items()]
    gone = {name: was for name, was in before.items() if name not in after and was not in pairs.values()}
    _report([*rulings, *(removal(was, _file(old, name)) for name, was in gone.items())], form)


@manifest.command()
@agent_argument
@click.option("--manifest", "file", metavar="FILE", required=True, help="The committed manifest.")
@base_option
@trust_option
@reviews_option
@format_option
def verify(
    agent: str, profile: str | None, file: str, base: str | None, trust: str | None, reviews: str, form: str
) -> None:
    """Check that FILE is what AGENT compiles to, and that it doesn't widen without review.

    Without --base, whoever can regenerate FILE can pass. Exits 1 if it is stale, widened or above the ceiling.
    """
    # All that is trusted is read before any of the agent's code runs.
    source = _source(base)
    committed = Manifest.load(file)
    old = manifests_at(source, file).get(".")
    trusted, signed = _trust(source, trust), _approvals(source, reviews) if trust else Approvals()
    compiled = compile_apart(agent, profile)
    _report([replace(rule(old, compiled, file, trusted, signed), stale=compiled != committed)], form)


@manifest.command()
@click.argument("old")
@click.argument("new")
@click.option("--key", metavar="FILE", required=True, help="Your private key.")
@click.option("--base", metavar="GITREF", help="Read OLD from this ref.")
@reviews_option
def approve(old: str, new: str, key: str, base: str | None, reviews: str) -> None:
    """Sign the widening from OLD to NEW, and no other. For a new agent, OLD is `none`."""
    signer = SigningKey.load(key)
    before, after = ({}, _existing(new)) if old == "none" else _both(_source(base), old, new)
    for name, was in paired(before, after):
        step, comparison = step_between(was, after[name]), compare(was, after[name])
        if not comparison.widened:
            say(f"{step.new.name} ({_file(new, name)}) doesn't widen, so there is nothing to sign.")
            continue
        for change in comparison.changes:
            say(reports.change_as_text(change.effect, change))
        say(f"Signed as {signer.verifier.name}. Commit {sign(step, signer, reviews, base and GitRef(base).commit)}.")


def _source(base: str | None) -> Source:
    return Disk() if base is None else GitRef(base)


def _file(path: str, name: str) -> str:
    return os.path.normpath(os.path.join(path, name))


def _existing(path: str) -> dict[str, Manifest]:
    if not (found := manifests_at(Disk(), path)):
        raise InputError(f"{path}: there is no manifest here", "Make one with `governed manifest generate`.")
    return found


def _both(source: Source, old: str, new: str) -> tuple[dict[str, Manifest], dict[str, Manifest]]:
    """What a git ref or a folder doesn't have yet is new."""
    is_file = isinstance(source, Disk) and not os.path.isdir(old)
    before, after = _existing(old) if is_file else manifests_at(source, old), _existing(new)
    if before and ("." in before) != ("." in after):
        raise InputError(f"of {old} and {new}, one is a file and one a folder", "Compare two of a kind.")
    return before, after


def _trust(source: Source, file: str | None) -> Trust:
    if file is None:
        return Trust()
    if isinstance(source, GitRef) and not source.files(file) and os.path.isfile(file):
        note(f"{source.name(file)} doesn't exist, so no reviewer is trusted until the file has been merged.")
        return Trust(ceiling=Trust.load(file).ceiling)  # a ceiling can only restrict
    return Trust.load(file, source.read)


def _approvals(source: Source, folder: str) -> Approvals:
    reviews = read_reviews(folder)
    if not isinstance(source, GitRef):
        return Approvals(reviews)
    history = ChangeHistory(source, folder)
    return Approvals(reviews, authors=history.authors(), why_spent=history.why_spent)


def _report(rulings: Sequence[Ruling], form: str) -> NoReturn:
    say(reports.FORMATS[form](rulings))
    sys.exit(FINE if all(ruling.passed for ruling in rulings) else FINDING)
