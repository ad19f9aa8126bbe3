"""A manifest on one screen, for a reviewer: who can do what, how that is enforced, and the risks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import to_builtins

from governed.formats.text import inert
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.approvers import need_of
from governed.policy.arguments import Constraint
from governed.policy.rules import Restriction, Rules
from governed.review.claims.worst_case import worst_case_lines
from governed.review.diff.grants import PlacedAgent
from governed.review.diff.orders import shown
from governed.review.diff.protections import kinds_reached
from governed.review.diff.tool_calls import EFFECT_OF
from governed.review.lint.risks import risks
from governed.review.render.safe_markdown import markdown_table, markdown_text
from governed.review.rules.resources import grants_text

_HEADS = ("Skill", "Tool", "Risk", "Enforcement", "May")
_VERBS = {"read_path": "read", "write_path": "write", "url": "reach", "command": "run"}
# Fields that the table covers, or that a reviewer has no use for. Any other is listed as it stands.
_UNLISTED = {"version", "semantics", "hash", "name", "instructions", "policy", "skills", "tools", "children"}
_UNLISTED |= {"models", "input", "output"}


def as_text(manifest: Manifest) -> str:
    rows = [
        (_HEADS[:4], [_HEADS[4]]),
        *((_cells(who, rules), _terms(rules)) for who, rules in _tools(PlacedAgent(manifest))),
    ]
    widths = [max(len(inert(cells[column])) for cells, _ in rows) + 2 for column in range(4)]
    worst = (f"  {line}" for line in worst_case_lines(manifest))
    lines = [f"{manifest.name}  {manifest.hash}", "Worst case:", *worst, ""]
    lines += [*(f"{key}: {text}" for key, text in _facts(manifest)), ""]
    for cells, terms in rows:
        start = "".join(inert(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        lines += [(" " * len(start) if number else start) + term for number, term in enumerate(terms)]
    found = [f"  {risk.where}: {risk.message}" for risk in risks(manifest)]
    return "\n".join(map(inert, [*lines, "", "Risks:" if found else "Risks: none found", *found]))


def as_markdown(manifest: Manifest) -> str:
    rows = [(*_cells(who, rules), "; ".join(_terms(rules))) for who, rules in _tools(PlacedAgent(manifest))]
    facts = (f"- {markdown_text(f'{key}: {text}')}" for key, text in [("hash", manifest.hash), *_facts(manifest)])
    found = [f"- {markdown_text(f'{risk.where}: {risk.message}')}" for risk in risks(manifest)] or ["None found."]
    worst = (f"- {markdown_text(line)}" for line in worst_case_lines(manifest))
    lines = [f"## {markdown_text(manifest.name)}", "", "### Worst case", "", *worst, "", "### Permissions", ""]
    lines += [*facts, "", *markdown_table(_HEADS, rows)]
    return "\n".join([*lines, "", "### Risks", "", *found])


def as_mermaid(manifest: Manifest) -> str:
    names: dict[tuple[str, ...], str] = {}
    lines = ["flowchart LR"]

    def node(*key: str) -> str:
        if key not in names:
            names[key] = f"n{len(names)}"
            label = re.sub(r"[^\w ./,=-]", lambda found: f"#{ord(found[0])};", inert(key[-1]))
            lines.append(f'  {names[key]}["{label}"]')
        return names[key]

    root = node("agent", manifest.name)
    for who, rules in _tools(PlacedAgent(manifest)):
        skill, tool = node("skill", who), node("tool", who, rules.tool)
        lines += [f"  {root} --> {skill}", f"  {skill} --> {tool}"]
        lines += [f"  {tool} --> {node('term', term)}" for term in _terms(rules)]
    return "\n".join(dict.fromkeys(lines))


FORMATS = {"text": as_text, "markdown": as_markdown, "mermaid": as_mermaid}


def permission_rows(manifest: Manifest) -> list[tuple[tuple[str, ...], list[str]]]:
    """For the auditor's report: each tool's skill, name, risk and enforcement, and what it may do."""
    return [(_cells(who, rules), _terms(rules)) for who, rules in _tools(PlacedAgent(manifest))]


def setting_rows(manifest: Manifest) -> list[tuple[str, str]]:
    return [*_facts(manifest)]


def _tools(seat: PlacedAgent, above: str = "") -> Iterator[tuple[str, Rules]]:
    yield from ((above + rules.skill, rules) for rules in seat.tools())
    yield from ((above + rules.skill, rules) for rules in seat.lookups().values())
    for (skill, _, name), child in seat.children().items():
        yield from _tools(child, f"{above}{f'{skill} > ' if skill else ''}{name}/")


def _cells(who: str, rules: Rules) -> tuple[str, ...]:
    files, network = rules.spec.enforcement.files, rules.spec.enforcement.network
    return who, rules.tool, rules.spec.risk, files if files == network else f"files {files}, network {network}"


def _terms(rules: Rules) -> list[str]:
    if rules.denials:
        return ["nothing: it is denied"]
    if rules.is_unconfined:
        return ["read, write and reach ANYTHING: it has no sandbox"]
    kinds = kinds_reached(rules)
    terms = [f"{verb} {grants_text(rules.process_layers, kind)}" for kind, verb in _VERBS.items() if kind in kinds]
    if rules.spec.a2a:
        terms.append(f"send to {rules.spec.a2a.url}")
    terms += [f"{each.argument} must {_wanted(each.constraint)}{_whom(each, rules)}" for each in rules.arguments]
    if rules.call_limits:
        terms.append(f"at most {min(limit.most for limit in rules.call_limits)} calls")
    terms += _business_terms(rules)
    if rules.sandbox:
        terms.append(f"read the system's {', '.join(rules.sandbox.system)}")
    for each in rules.approvals:
        is_named = each.approvers or each.confirms
        terms.append(f"only with {need_of(each, rules.layers) if is_named else 'approval'}")
    effects = {None, *rules.effects, *map(EFFECT_OF.get, kinds)}  # None is that of a flow that names the tool
    terms += [f"after {flow.after}: {flow.then}{_whom(flow, rules)}" for flow in rules.flows if flow.effect in effects]
    if labels := rules.tool_labels | {label for label, _ in rules.path_labels if "read_path" in kinds}:
        terms.append(f"can label the run {', '.join(sorted(labels))}")
    if rules.is_lookup:
        terms.append("be called by the guard, which shows the result to no model")
    about = [f"is about the person in {', '.join(sorted(rules.subjects))}"] if rules.subjects else []
    return (list(dict.fromkeys(terms)) or ["be called with any arguments"]) + about


def _business_terms(rules: Rules) -> Iterator[str]:
    if (business := rules.business) is None:
        return
    for clause in business.clauses:
        yield f"only if {clause.that}{_or_ask(clause.otherwise)}{_whom(clause, rules)}"
    yield from (f"  where {name} is {text}" for name, text in business.names)
    for limit in business.limits:
        yield f"{limit.terms}, across runs ({limit.name}){_or_ask(limit.otherwise)}{_whom(limit, rules)}"
    yield from (f"one call at a time for each {lock.value} (lock {lock.name})" for lock in business.locks)


def _or_ask(otherwise: str) -> str:
    return ", or else ask" if otherwise == "ask" else ""


def _whom(rule: Restriction, rules: Rules) -> str:
    return f" {need_of(rule, rules.layers)}" if rule.approvers else ""


def _wanted(constraint: Constraint) -> str:
    wanted = {test: constraint.wanted(test) for test in constraint.tests}
    if {"min", "max"} <= wanted.keys():
        del wanted["max"]
        wanted["min"] += f" and at most {constraint.data.operand('max')}"
    return ", and ".join(wanted.values()) + _or_ask(constraint.otherwise)


def _facts(manifest: Manifest) -> Iterator[tuple[str, str]]:
    for each in dict.fromkeys(walk(manifest)):
        owner = "" if each is manifest else f"{each.name}'s "
        rulebook = rulebook_of(each)
        for model in rulebook.spec.models:
            yield f"{owner}model", f"{model.name} at {model.endpoint}"
            if model.token_file:
                yield f"{owner}model's token", model.token_file
        for key, value in sorted(rulebook.data.items()):
            if key not in _UNLISTED and (value or key == "budget"):
                yield owner + key, _plainly(value) or "none"
        for layer in rulebook.layers():
            if layer.data.tool_errors:
                yield f"{owner}tool_errors", layer.data.tool_errors
            if layer.data.environment:
                yield f"{owner}environment", _plainly(layer.data.environment)
            if approvals := to_builtins(layer.data.approvals, order="sorted"):
                yield f"{owner}approvals", _plainly(approvals)


def _plainly(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_plainly(item)}" for key, item in value.items())
    return ", ".join(map(_plainly, value)) if isinstance(value, list) else shown(value)
