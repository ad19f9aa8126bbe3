"""`governed gate`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from governed.errors import InputError
from governed.formats.durable_files import replace_file
from governed.formats.text import inert
from governed.manifest import Manifest
from governed.review.gate.gate_report import GateReport, Remark
from governed.review.gate.ruling import paired
from governed.review.gate.sources import GitRef, manifests_at
from governed.review.render import reports
from governed_cli.compiling import compile_apart
from governed_cli.finding_agents import SUFFIXES, FoundAgent, Inventory, is_a_manifest, take_inventory
from governed_cli.gating import Footing, conclude, gate_options, impact_options, usual_trust_file, with_impact
from governed_cli.output import note
from governed_cli.pull_request_job import PullRequestJob

_WRITE = "run `governed gate --write`, and commit what it writes"


@click.command()
@gate_options
@click.option("--write", is_flag=True, help="First write each manifest anew. That also settles a conflict in one.")
@click.option(
    "--check",
    type=click.Choice(["all", "current", "compare"]),
    help="Only that each manifest is current, which runs the agents' code; or only compare, which runs none.",
)
@click.option("--current", metavar="RESULT", help="How a job with `--check current` ended. Only `success` passes.")
@impact_options
@click.option("--github", is_flag=True, help="In a pull request's job: take its approvals, and comment. Runs no code.")
@click.option("--sign-into", metavar="DIR", help="With --github, sign a review for each approval with GOVERNED_CI_KEY.")
@click.option("--sarif", metavar="FILE", help="Also write the findings there, for a code scanner.")
def gate(
    base: str | None,
    trust: str | None,
    reviews: str,
    form: str,
    write: bool,
    check: str | None,
    current: str | None,
    ledgers: tuple[str, ...],
    examples: bool,
    github: bool,
    sign_into: str | None,
    sarif: str | None,
) -> None:
    """Check every agent in the repository: its manifest is current, and allows nothing new without review.

    It finds each agent file and profile, and the Python agents under [tool.governed] in pyproject.toml.
    Exits 1 if one fails, or if a claim isn't proven.
    """
    check = check or ("compare" if github else "all")
    if github and (write or check != "compare" or base is None):
        raise InputError("--github holds a token, so it only compares, and needs --base", "Compile in another job.")
    if sign_into and not github:
        raise InputError("--sign-into needs --github")
    footing = Footing.read(base, trust or usual_trust_file(base), reviews)
    inventory = take_inventory(footing.trust.exclude)
    if write:
        _write(inventory.agents)
    if job := PullRequestJob() if github else None:
        footing = job.with_approvals(footing)

    files = [*(agent.manifest for agent in inventory.agents), *inventory.other_manifests]
    committed = {file: _committed(file) for file in files if os.path.lexists(file)}
    old = _at_the_base(footing.base, files) if footing.base else committed
    if not files and not old:
        raise InputError("there is no agent here", "List a Python one under [tool.governed] in pyproject.toml.")
    compiled = {} if check == "compare" or write else _compiled(inventory.agents)
    remarks = [*_remarks(inventory, committed, check, current)]

    if check == "current":
        remarks += [Remark(file, f"it is stale; {_WRITE}", True) for file in _stale(committed, compiled)]
        conclude(GateReport((), remarks=remarks or [Remark("manifests", "each is current")]), form)
    pairs, gone = paired(old, committed | compiled)
    pairs = [replace(pair, stale=pair.file in _stale(committed, compiled)) for pair in pairs]
    report = with_impact(footing.report(pairs, gone, sees_all=True), pairs, ledgers, examples)
    report = replace(report, remarks=[*remarks, *report.remarks])
    if write and base is None:  # each would read as unchanged, since it was compared with itself
        current_now = Remark("manifests", "each is current; `governed gate --base REF` shows what has changed")
        failed = [ruling for ruling in report.rulings if not ruling.passed]
        report = replace(report, rulings=failed, remarks=[*report.remarks, current_now])
    if job:
        report = job.published(report, footing, sign_into)
    if sarif:
        Path(sarif).write_text(reports.as_sarif(report), encoding="utf-8")
    conclude(report, form)


def _compiled(agents: Sequence[FoundAgent]) -> dict[str, Manifest]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        manifests = pool.map(lambda agent: compile_apart(agent.reference, agent.profile), agents)
        return {agent.manifest: manifest for agent, manifest in zip(agents, manifests, strict=True)}


def _write(agents: Sequence[FoundAgent]) -> None:
    for file, manifest in _compiled(agents).items():
        path, data = Path(file), manifest.to_json().encode()
        if not path.is_file() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, data)
            note(inert(f"Wrote {file}."))


def _committed(file: str) -> Manifest:
    try:
        return Manifest.load(file)
    except InputError as error:
        raise InputError(error.message, f"After a merge conflict too, {_WRITE}.") from None


def _at_the_base(base: GitRef, files: Sequence[str]) -> dict[str, Manifest]:
    """Those files' manifests, and those of the files that have gone or are no manifests now."""
    found = {file: each for file in files for each in manifests_at(base, file).values()}
    for file in base.changed_files():
        if file.lower().endswith(SUFFIXES) and file not in files and not is_a_manifest(file):
            with suppress(InputError):
                found.update((file, each) for each in manifests_at(base, file).values())
    return found


def _stale(committed: Mapping[str, Manifest], compiled: Mapping[str, Manifest]) -> list[str]:
    return [file for file, manifest in compiled.items() if committed.get(file, manifest) != manifest]


def _remarks(
    inventory: Inventory, committed: Mapping[str, Manifest], check: str, current: str | None
) -> Iterator[Remark]:
    for agent in inventory.agents:
        if agent.manifest not in committed:
            yield Remark(agent.manifest, f"{agent} has no manifest; {_WRITE}", fails=True)
    for file in inventory.private_keys:
        yield Remark(file, "git tracks this private key; `git rm --cached` it, and replace it if it was pushed", True)
    if current not in (None, "success"):
        text = f"they weren't found current ({current}), so this report may not show the change; {_WRITE}"
        yield Remark("manifests", text, fails=True)
    elif check == "compare" and current is None:
        yield Remark("manifests", "that each is current wasn't checked here; `--check current` does that")
    for file in inventory.other_manifests:
        yield Remark(file, "it is compared, but no agent that the gate found compiles to it")
