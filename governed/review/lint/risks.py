"""Finds rules that are valid and probably not what their author meant."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.commands import ONE, REST, parse_command
from governed.policy.globs import DEEP
from governed.policy.layer import Layer
from governed.policy.network import UrlRule
from governed.policy.paths import PathPattern
from governed.policy.rules import Rules
from governed.review.diff.grants import PlacedAgent
from governed.review.diff.protections import kinds_reached, runs_a_process
from governed.review.lint.lookalikes import unmarked
from governed.review.rules.resources import ANY_METHOD, Resources, layer_granting, lists_of, methods_of

IsFolder = Callable[[str], bool]

CHECKS: tuple[str, ...] = (
    "dead-grant",
    "broad-grant",
    "folder-grant",
    "unmarked-argument",
    "leak",
    "unconfined",
    "uncapped-calls",
)
CHECKS += ("unused-rule", "unlocked-check")

_GRANTS = {"read_path": "filesystem.read", "write_path": "filesystem.write", "url": "network.allow"}
_GRANTS |= {"command": "commands"}
_RUNS_ANYTHING = re.compile(
    r"(ba|z|da|fi)?sh|python[\d.]*|node|perl|ruby|php|env|xargs|sudo|find|awk|make|npx?|git|uvx?"
)
_WAYS_OUT = {"url": "network", "command": "command"}


@dataclass(frozen=True, slots=True)
class Risk:
    check: str
    where: str
    message: str
    place: str = ""  # the file and line, given a source map


def risks(manifest: Manifest, is_folder: IsFolder = lambda _: False) -> list[Risk]:
    """`is_folder` says whether a grant names a folder, for a caller that has the workspace at hand."""
    seats = list(_seats(PlacedAgent(manifest)))
    tools = [rules for seat in seats for rules in seat.tools()]
    users: dict[Layer, list[Rules]] = {layer: [] for layer in rulebook_of(manifest).layers()}
    for rules in (*tools, *(rules for seat in seats for rules in seat.lookups().values())):
        for layer in dict.fromkeys((*rules.layers, *rules.process_layers)):
            users.setdefault(layer, []).append(rules)
    resources = Resources()
    found = [risk for layer, each in users.items() for risk in _grant_risks(layer, each, is_folder, resources)]
    found += [risk for rules in tools for risk in _unmarked(rules)]
    if any(layer.has_business_rules or layer.data.lookups for layer in users):
        found += _business_risks(users, tools)
    message = "this runs with no sandbox, so no file or network rule holds it"
    found += [Risk("unconfined", f"tools.{rules.tool}.sandbox", message) for rules in tools if rules.is_unconfined]
    return list(dict.fromkeys([*found, *_leaks(tools, resources), *_uncapped(seats[0])]))


def _business_risks(users: dict[Layer, list[Rules]], tools: list[Rules]) -> Iterator[Risk]:
    from governed.review.lint.business_risks import unlocked, unused

    found = [each for layer, beneath in users.items() for each in unused(layer, beneath)]
    found += [each for rules in tools for each in unlocked(rules)]
    return (Risk(check, rule, why, _place(layer, rule)) for check, layer, rule, why in found)


def shows_tool_errors(manifest: Manifest) -> bool:
    return any(not rules.hides_errors for seat in _seats(PlacedAgent(manifest)) for rules in seat.tools())


def _uncapped(seat: PlacedAgent) -> Iterator[Risk]:
    """A budget replaces the default one whole, and one step may make any number of calls. A cap covers all beneath."""
    spec = seat.spec
    if spec.budget.max_tool_calls is not None:
        return
    if spec.models and spec.tools:
        message = "a budget replaces the default cap of 100 tool calls, and this one sets none; add `max_tool_calls`"
        yield Risk("uncapped-calls", f"{seat.prefix}budget", message)
    for child in seat.children().values():
        yield from _uncapped(child)


def _seats(seat: PlacedAgent) -> Iterator[PlacedAgent]:
    yield seat
    for child in seat.children().values():
        yield from _seats(child)


def _grant_risks(layer: Layer, tools: list[Rules], is_folder: IsFolder, resources: Resources) -> Iterator[Risk]:
    for kind, section in _GRANTS.items():
        able = [rules for rules in tools if kind in kinds_reached(rules)]
        for text in sorted(lists_of(kind, (layer,)).grants[0]):
            faults = {"dead-grant": _why_dead(kind, text, able, resources), "broad-grant": _why_broad(kind, text)}
            if kind.endswith("_path") and is_folder(text) and not text.endswith(("/", "*")):
                faults["folder-grant"] = f"this grants the folder and nothing in it; write {text}/**"
            rule = f"{section} {text}"
            yield from (Risk(check, rule, why, _place(layer, rule)) for check, why in faults.items() if why)


def _why_dead(kind: str, text: str, tools: list[Rules], resources: Resources) -> str:
    if not tools:
        return "no tool can use this grant"
    alone = layer_granting(kind, text)
    for rules in tools:
        methods = ANY_METHOD if runs_a_process(rules) else methods_of(rules)
        ways = (rules.layers, rules.process_layers)
        if any(resources.allowed(kind, (alone, *layers), methods) for layers in dict.fromkeys(ways)):
            return ""
    return "a deny, another layer or the tools' methods leave nothing of this grant"


def _why_broad(kind: str, text: str) -> str:
    if kind == "url":
        host = UrlRule.parse(text, deny=False).host
        return "this grants hosts that anyone can register" if host[0] == "*" and host.count(".") < 2 else ""
    if kind == "command":
        program, *rest = parse_command(text)
        is_open = _RUNS_ANYTHING.fullmatch(program) and rest[:1] in ([ONE], [REST])
        takes_code = _RUNS_ANYTHING.fullmatch(program) and rest[:1] in (["-c"], ["-e"]) and {ONE, REST} & {*rest}
        return f"{program} can run any other program" if is_open or takes_code else ""
    pattern = PathPattern.parse(text, deny=False)
    if DEEP not in pattern.segments or set(pattern.segments) - {DEEP, "*"}:
        return ""
    place = {"root": "the whole machine", "home": "the whole home folder"}.get(pattern.anchor, "the whole workspace")
    return f"this grants {place}"


def _unmarked(rules: Rules) -> Iterator[Risk]:
    for name, _ in unmarked(rules):
        message = "this looks like a path or URL, and no grant applies to it; mark it, or say `is: text`"
        yield Risk("unmarked-argument", f"tools.{rules.tool}.arguments.{name}", message)


def _leaks(tools: list[Rules], resources: Resources) -> Iterator[Risk]:
    """Private data, untrusted input and a way out, in one run tree. With no labels, files count as private."""

    def can(rules: Rules, kind: str) -> bool:
        return kind in kinds_reached(rules) and bool(resources.allowed(kind, rules.process_layers))

    tools = [rules for rules in tools if not rules.denials]
    private = [each for each in tools if can(each, "read_path") or each.tool_labels - {"untrusted"}]
    untrusted = [
        each
        for each in tools
        if can(each, "url") or "remote" in each.effects or "untrusted" in {*each.tool_labels, *dict(each.path_labels)}
    ]
    for rules in tools if private and untrusted else ():
        ways = {effect for kind, effect in _WAYS_OUT.items() if can(rules, kind) and can(rules, "url")}
        ways |= rules.effects & {"network", "remote"}
        # One process can read and then send, so a flow that stops only later calls isn't enough.
        stoppers = {"network"} if rules.sandbox and can(rules, "read_path") else {None, *ways}
        if ways and not rules.approvals and not any(flow.effect in stoppers for flow in rules.flows):
            message = (
                f"{private[0].tool} reads private data, {untrusted[0].tool} brings in untrusted text, and {rules.tool}"
                " can send data out; label the data and add a rule under `flows`"
            )
            yield Risk("leak", f"skills.{rules.skill}.tools {rules.tool}", message)


def _place(layer: Layer, rule: str) -> str:
    place = layer.place(rule)
    return str(place) if place and place.line else ""
