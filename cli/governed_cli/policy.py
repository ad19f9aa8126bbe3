"""`governed policy`."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict

import click

from governed.errors import InputError
from governed.formats.text import inert
from governed_cli.agents import (
    agent_argument,
    json_option,
    load_agent,
    principal_option,
    read_principal,
    workspace_option,
)
from governed_cli.output import COLOURS, FINDING, FINE, INCOMPLETE, note, print_json, say
from governed_cli.suggest import suggest


@click.group(commands=[suggest])
def policy() -> None:
    """Try out and improve a policy."""


@policy.command()
@agent_argument
@click.argument("tool")
@click.argument("arguments", metavar="ARGUMENTS_JSON")
@click.option("--skill", metavar="NAME", help="Needed when several skills have the tool. A child's is AGENT/SKILL.")
@workspace_option
@principal_option
@click.option("--label", "labels", metavar="NAME", multiple=True, help="A label that the run has taken on.")
@click.option("--input", "typed", metavar="TEXT", default="", help="What the user typed, for `from: user`.")
@click.option("--given", metavar="JSON|FILE", help="Looked-up values, earlier calls, counts and time, as in a witness.")
@json_option
def explain(
    agent: str,
    profile: str | None,
    tool: str,
    arguments: str,
    skill: str | None,
    workspace: str,
    principal: str | None,
    labels: tuple[str, ...],
    typed: str,
    given: str | None,
    as_json: bool,
) -> None:
    """Give the verdict on one call, which isn't run.

    Exits 0 for allow, 3 for ask and 1 for deny. Interceptors aren't consulted, and no lookup is run.
    """
    from governed.agent.definition import compiled
    from governed.formats import document
    from governed.policy.given import NOTHING_GIVEN, read_given
    from governed.runtime.dry_run.explain import explain_call

    facts = NOTHING_GIVEN
    if given:
        facts = read_given(document.parse(given, "--given") if given.lstrip()[:1] == "{" else document.load(given))
    loaded, who = load_agent(agent, profile), read_principal(principal)
    decision = explain_call(
        loaded,
        tool,
        arguments,
        skill=skill,
        workspace=workspace,
        principal=who,
        labels=labels,
        typed=typed,
        given=facts,
    )
    not_run = [name for each in compiled(loaded).walk() for name, _ in each.interceptors.before_tool]
    if as_json:
        told = {
            **({"interceptors_not_run": not_run} if not_run else {}),
            "verdict": decision.verdict,
            "rule": decision.rule,
            "reason": decision.reason,
            "advice": decision.advice,
        }
        print_json(told | {"labels": sorted(decision.labels)})
    else:
        say(f"{decision.verdict}  {decision.rule}", fg=COLOURS[decision.verdict], bold=True)
        if not_run:
            say(inert(f"Interceptors weren't run, and may still deny or change this call: {', '.join(not_run)}."))
        say(f"{decision.reason}\n{decision.advice}".strip())
        for other in decision.asks[1:]:
            say(f"Also {other.rule}: {other.reason}")
        if decision.labels:
            say(f"The run takes on the labels: {', '.join(sorted(decision.labels))}.")
    sys.exit({"allow": FINE, "ask": INCOMPLETE, "deny": FINDING}[decision.verdict])


@policy.command()
@agent_argument
@workspace_option
@click.option("--ignore", metavar="CHECK", multiple=True, help="Leave out one kind of finding.")
@json_option
def lint(agent: str, profile: str | None, workspace: str, ignore: tuple[str, ...], as_json: bool) -> None:
    """Find grants that are dead or very broad, unmarked paths and URLs, and ways to leak data.

    Exits 1 if there is a finding.
    """
    from governed.review.lint.risks import CHECKS, risks, shows_tool_errors

    if unknown := set(ignore) - set(CHECKS):
        raise InputError(f"no check is named `{inert(min(unknown))}`", f"The checks are {', '.join(CHECKS)}.")

    def is_folder(grant: str) -> bool:
        return os.path.isdir(os.path.join(workspace, os.path.expanduser(grant)))

    manifest = load_agent(agent, profile).manifest()
    found = [risk for risk in risks(manifest, is_folder) if risk.check not in ignore]
    if as_json:
        print_json([asdict(risk) for risk in found])
    else:
        for risk in found:
            say(inert(f"{risk.place or agent}: {risk.check}: {risk.where}: {risk.message}"))
        if shows_tool_errors(manifest):
            say("Suggestion: add `tool_errors: hidden` to the policy, since an exception's text may hold a secret.")
        say(f"Findings: {len(found)}.")
    sys.exit(FINDING if found else FINE)


@policy.command()
@agent_argument
@workspace_option
def test(agent: str, profile: str | None, workspace: str) -> None:
    """Check that each call under a policy's `examples` gets the verdict that it expects. None is run.

    Exits 1 if one doesn't.
    """
    from governed.runtime.dry_run.policy_tests import try_examples

    if not (trials := list(try_examples(load_agent(agent, profile), workspace))):
        advice = "Add some: `examples: [{tool: read_file, arguments: {path: .env}, expect: deny}]`."
        raise InputError(f"no policy of {agent} has examples", advice)
    failed = [trial for trial in trials if not trial.passed]
    for trial in failed:
        example, decision = trial.example, trial.decision
        say(f"{example.place}: {example.tool}: expected {example.expect}, got {decision.verdict}", fg="red")
        say(inert(f"  {decision.rule}: {decision.reason}"))
    say(f"{len(trials) - len(failed)} of {len(trials)} examples passed.")
    sys.exit(FINDING if failed else FINE)


@policy.command()
@click.argument("agents", metavar="AGENT…", nargs=-1, required=True)
@click.option("--profile", metavar="NAME", help="One of each agent file's profiles.")
@click.option("--trust", metavar="FILE", required=True, help="The file that has the claims.")
@click.option("--claim", "names", metavar="NAME", multiple=True, help="Only this claim.")
@json_option
def prove(agents: tuple[str, ...], profile: str | None, trust: str, names: tuple[str, ...], as_json: bool) -> None:
    """Prove each claim of every run that these agents could make, or show calls that break it.

    An AGENT may also be a manifest's file. Exits 0 only if all are proven.
    """
    from governed.errors import suggest as nearest
    from governed.manifest import Manifest
    from governed.review.claims import proving
    from governed.review.gate.trust import Trust
    from governed.review.render.text_report import claim_lines
    from governed_cli.finding_agents import is_a_manifest

    claims = {claim.name: claim for claim in Trust.load_without_ceiling(trust).claims}
    if unknown := set(names) - claims.keys():
        raise InputError(f"{trust} has no claim `{inert(min(unknown))}`", nearest(min(unknown), claims))
    manifests = [Manifest.load(it) if is_a_manifest(it) else load_agent(it, profile).manifest() for it in agents]
    binding = [name for name, claim in claims.items() if any(claim.binds(each.name) for each in manifests)]
    if not (chosen := names or binding):
        raise InputError(f"{trust} has no claim that binds these agents", "docs/claims.md shows how to write one.")
    if not names and (others := [name for name in claims if name not in binding]):
        note(inert(f"Left out, since they bind other agents: {', '.join(others)}."))
    answers = [proving.prove(claims[name], manifests) for name in chosen]
    if as_json:
        print_json([answer.to_dict() for answer in answers])
    else:
        say("\n".join(inert(line) for answer in answers for line in claim_lines(answer)))
    sys.exit(FINE if all(answer.status == "proven" for answer in answers) else FINDING)
