"""From a ledger, the narrowest policy that allows what an agent really used.

The suggestion is the agent's latest granting policy with smaller grants, and all its restrictions. Each new grant lies
inside an old one, so it allows no call that the policy denies.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from governed.audit.auditing import Auditor
from governed.audit.bundle.unpacking import opened_evidence
from governed.audit.entry_stream import Placed
from governed.audit.export import arguments_text
from governed.audit.recorded_runs import RecordedRun
from governed.errors import InputError, LedgerError, suggest
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import PathName
from governed.ledger.records import (
    RunOpening,
    ToolDecided,
)
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.layer import Layer
from governed.policy.network import PORTS, Address, UrlRule, UrlSet
from governed.policy.paths import PathPattern, PathSet, Workspace
from governed.policy.policy_spec import SECTIONS

_MOST_EXACT = 50  # places under one grant; past that, the grant itself is what is used
_WALKING_TOOLS = ("list_directory", "search_files")  # they read beneath the one path that is recorded


@dataclass(slots=True)
class Suggestion:
    agent: str
    manifest: str
    calls: int
    policy: dict[str, Any]
    unused: list[str]  # grants and tools
    denials: list[tuple[int, str]]  # the most frequent first; none of them is granted
    notes: list[str]


@dataclass(slots=True)
class _Use:
    """By one agent and its children, whose calls its policy must allow too."""

    manifest: Manifest
    calls: int = 0
    tools: set[str] = field(default_factory=set)
    paths: set[tuple[Workspace, str, str, bool]] = field(default_factory=set)
    urls: set[tuple[str | None, str]] = field(default_factory=set)
    commands: set[frozenset[str]] = field(default_factory=set)
    confined: bool = False  # a process ran, and the kernel doesn't record what it opened
    denials: Counter[str] = field(default_factory=Counter)

    def add(self, decided: ToolDecided, workspace: Workspace) -> None:
        facts, tool = decided.facts, decided.tool
        if decided.verdict == "deny":
            call = f"{tool} {arguments_text(decided)}".strip()
            self.denials[f"{call}  [{decided.rule}]"] += 1
        if decided.verdict != "allow":
            return
        self.calls += 1
        self.tools.add(tool)
        self.paths |= {(workspace, fact.access, fact.path, tool in _WALKING_TOOLS) for fact in facts.paths}
        self.urls |= {(fact.method, fact.url) for fact in facts.urls}
        for command in facts.commands:
            self.commands.add(frozenset(test.removeprefix("command:") for test in command.holds))
        enforcement = decided.enforcement
        if facts.commands or (enforcement and "kernel" in (enforcement.files, enforcement.network)):
            self.confined = True


def suggest_policy(folders: Iterable[PathName], agent: str | None = None) -> Suggestion:
    uses: dict[str, _Use] = {}

    def observe(placed: Placed, run: RecordedRun | None, mark: str) -> None:
        record = placed.record
        if run and isinstance(record, RunOpening):
            uses.setdefault(run.manifest.name, _Use(run.manifest)).manifest = run.manifest
        if run and isinstance(record, ToolDecided) and mark in ("recomputed", "attested"):
            owner: RecordedRun | None = run
            while owner:
                uses[owner.manifest.name].add(record, run.workspace)
                owner = owner.above

    with opened_evidence(folders) as evidence:
        findings = Auditor(evidence, evidence.verify(Anchors())).run(observe=observe).findings
    if findings:
        raise LedgerError(f"nothing is suggested from a ledger that fails its audit: {findings[0]}")
    if not uses:
        raise InputError("this ledger holds no run")
    if agent is None and len(uses) > 1:
        raise InputError("several agents ran", f"Name one with --agent: {', '.join(sorted(uses))}.")
    if agent is not None and agent not in uses:
        raise InputError(f"no agent {agent} ran", suggest(agent, uses))
    return _narrowed(uses[agent or next(iter(uses))])


def _narrowed(use: _Use) -> Suggestion:
    manifest = use.manifest
    if not (layers := rulebook_of(manifest).layers()):
        raise InputError(f"{manifest.name} has no policy of its own", "Name one of its children with --agent.")
    used, policy = _used_grants(use, layers[0]), manifest.to_dict()["policy"][0]
    unused, notes = [], []
    lookups = rulebook_of(manifest).lookup_tools
    if is_left_alone := bool(lookups or layers[0].path_variables):
        notes.append("File and network grants are unchanged, since lookups use them or they name the principal.")
    for section, key in (("filesystem", "read"), ("filesystem", "write"), ("network", "allow"), ("", "commands")):
        owner, rule = policy.get(section, {}) if section else policy, f"{section}.{key}".lstrip(".")
        if key in owner and not ((use.confined or is_left_alone) and section):
            unused += [f"{rule} {grant}" for grant in owner[key] if not used[rule, grant]]
            owner[key] = sorted({each for grant in owner[key] for each in _fewest(grant, used[rule, grant])})
    unused += [f"tool {name}" for name in sorted(rulebook_of(manifest).spec.tools.keys() - {*use.tools, *lookups})]
    if use.confined:
        notes.append("File and network grants are unchanged, since a ledger doesn't show what a process opened.")
    if len(layers) > 1:
        notes.append("This replaces the first of the agent's policies. Keep the others.")
    denials = [(count, call) for call, count in use.denials.most_common(20)]
    return Suggestion(manifest.name, manifest.hash, use.calls, {"version": 1} | _tidy(policy), unused, denials, notes)


def _used_grants(use: _Use, layer: Layer) -> dict[tuple[str, str], set[str]]:
    """For each rule and grant, the narrower grants that would do in its place."""
    used: dict[tuple[str, str], set[str]] = defaultdict(set)
    for workspace, access, path, walked in use.paths:
        grants = layer.path_grants(workspace)
        if access in grants and (grant := grants[access].match(workspace.locate(path, folded=False))):
            used[f"filesystem.{access}", grant].add(_path_grant(grant, workspace, path, walked))
    for method, url in use.urls:
        address = Address.parse(url)[0]
        if layer.url_grants and (found := layer.url_grants.match(method, address)):
            used["network.allow", found[0]].add(_url_grant(found[0], method, address))
    for patterns in use.commands:
        if layer.commands and (granted := patterns & layer.commands.texts):
            grant = max(granted, key=lambda each: ("*" not in each, len(each), each))
            used["commands", grant].add(grant)
    return used


def _path_grant(grant: str, workspace: Workspace, path: str, walked: bool) -> str:
    """The one path, anchored as the grant is; or the grant, if no pattern can spell the path."""
    location = workspace.locate(path, folded=False)
    anchor = PathPattern.parse(grant, deny=False).anchor
    start, names = {"root": ("/", location[0]), "home": ("~/", location[2])}.get(anchor, ("", location[1]))
    beneath = ("**",) if walked and grant.endswith(("**", "/")) else ()
    exact = start + "/".join((*map(_literal, names or ()), *beneath)) or "."
    with suppress(ValueError):
        if PathPattern.parse(exact, deny=False).anchor == anchor and PathSet([exact], deny=False).match(location):
            return exact
    return grant


def _url_grant(grant: str, method: str | None, address: Address) -> str:
    """A wildcard host stays one, since a host that is named may resolve to a private address."""
    host = UrlRule.parse(grant, deny=False).host
    port = "" if address.port == PORTS[address.scheme] else f":{address.port}"
    place = f"{address.scheme}://{f'[{host}]' if ':' in host else host}{port}{_literal(address.path)}"
    exact = f"{method} {place}" if method else place
    with suppress(ValueError):
        # A rule that ends in `/` covers all beneath it, and one with an encoded `*` would be read as a wildcard.
        spelled = not address.path.endswith("/") and not re.search(r"[*?\[]", unquote(address.path))
        if spelled and UrlSet([exact], deny=False).match(method, address):
            return exact
    return grant


def _literal(name: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", name)


def _fewest(grant: str, exact: set[str]) -> set[str]:
    return {grant} if grant in exact or len(exact) > _MOST_EXACT else exact


def _tidy(policy: dict[str, Any]) -> dict[str, Any]:
    """In a granting policy, an empty list says what its absence does."""
    for section in policy.keys() & {"filesystem", "network"}:
        policy[section] = {key: patterns for key, patterns in policy[section].items() if patterns}
    return {key: policy[key] for key in SECTIONS if policy.get(key)}
