"""Finds rules that can't work. A misspelt name would otherwise leave a tool unrestricted, and say nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NoReturn

from governed.errors import BuildError, suggest
from governed.formats.node import Place
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.arguments import USER, name_matches
from governed.policy.layer import Layer
from governed.policy.policy_spec import ToolRuleSpec
from governed.policy.shape import Names, shape_of

Specs = list[tuple[str, Mapping[str, Any]]]


def check_rules(manifest: Manifest, functions: Mapping[str, Callable[..., Any] | None]) -> None:
    """A layer also holds for the agent's children, so it may name their tools and labels."""
    tools = [item for each in walk(manifest) for item in rulebook_of(each).data["tools"].items()]
    labels = {name for each in walk(manifest) for layer in rulebook_of(each).all_layers() for name in layer.data.labels}
    for layer in rulebook_of(manifest).all_layers():
        for name, tool_rule in layer.data.tools.items():
            _check_tool_rule(layer, f"tools.{name}", tool_rule, _matching(layer, f"tools.{name}", name, tools), tools)
        for label, sources in layer.data.labels.items():
            for name in sources.tools or ():
                _matching(layer, f"labels.{label}.tools {name}", name, tools)
        for flow in layer.data.flows:
            rule = f"flows.{flow.after}"
            if flow.after not in labels:
                _fail(layer, rule, f"no label is named `{flow.after}`", suggest(flow.after, labels))
            for name in flow.tools or ():
                _matching(layer, f"{rule} {name}", name, tools)
        if layer.has_business_rules:
            from governed.agent.compile.condition_checks import check_conditions

            check_conditions(layer, tools, labels, functions)
        if layer.data.approvals.keys is not None and layer.name != "policy[0]":
            _fail(layer, "approvals.keys", "only the granting policy may list keys", "A narrowing layer can't add one.")


def check_marks(manifest: Manifest, foreign: Collection[str]) -> None:
    """No grant applies to an unmarked argument, however much it looks as if one did."""
    rulebook = rulebook_of(manifest)
    by_skill = [(skill, spec["tools"]) for skill, spec in rulebook.data["skills"].items()]
    for skill, tools in (*by_skill, (None, rulebook.lookup_tools)):
        for tool in (name for name in tools if name in foreign):
            from governed.review.lint.lookalikes import (
                unmarked,  # most agents have no such tool, and needn't load the gate
            )

            rules = rulebook.lookup_rules(tool) if skill is None else rulebook.rules(skill, tool)
            for name, kind in () if rules.denials else unmarked(rules):
                mark, others = ("url", "text") if kind == "url" else ("read_path", "write_path or text")
                rule = f"tools: {{{tool}: {{arguments: {{{name}: {{is: {mark}}}}}}}}}"
                message = f"the argument `{name}` of {tool} looks like a {kind.replace('url', 'URL')}, and has no mark"
                raise BuildError(message, f"Add `{rule}` to the policy; or {others}, if that is what it is.")


def _matching(layer: Layer, rule: str, pattern: str, tools: Specs) -> Specs:
    found = [(name, spec) for name, spec in tools if name_matches(pattern, name)]
    if not found and "*" not in pattern:
        _fail(layer, rule, f"no tool is named `{pattern}`", suggest(pattern, {name for name, _ in tools}))
    return found


def _check_tool_rule(layer: Layer, where: str, rule: ToolRuleSpec, matched: Specs, tools: Specs) -> None:
    fields = Names(tuple(option for _, spec in matched for option in shape_of(spec["parameters"])))
    named = {f"{where}.arguments.{name}": name for name in (rule.arguments or {})}
    named |= {f"{where}.record {name}": name for name in rule.record or ()}
    named |= {f"{where}.subjects {name}": name.removeprefix("args.") for name in rule.subjects or ()}
    for place, name in named.items():
        if matched and "*" not in name and not fields.has(name):
            _fail(layer, place, f"{where.partition('.')[2]} has no argument `{name}`", suggest(name, fields.all))
    sources = {USER, *(name for name, _ in tools)}
    for name, constraints in (rule.arguments or {}).items():
        place = f"{where}.arguments.{name}"
        for constraint in constraints:
            for source in set(constraint.from_ or ()) - sources:
                _fail(layer, f"{place}.from", f"`{source}` is neither `user` nor a tool", suggest(source, sources))
            if "text" in (constraint.is_ or ()) and any(name in spec["resources"] for _, spec in matched):
                _fail(layer, f"{place}.is", f"`{name}` is declared as a path or URL, and a policy can't undo that")


def _fail(layer: Layer, rule: str, message: str, advice: str = "") -> NoReturn:
    raise (layer.place(rule) or Place(layer.name)).error(message, advice)
