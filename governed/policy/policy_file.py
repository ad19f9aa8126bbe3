"""Reads a policy document into its normal form: the plain, sorted data that a manifest stores.

A key that is absent changes nothing, and an empty list grants nothing. Reading the normal form gives it back.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from unicodedata import normalize

from governed import limits
from governed.errors import InputError
from governed.formats.canonical import canonical, exact
from governed.formats.node import DocumentNode, Place
from governed.formats.notes import VerifierKey
from governed.formats.text import quoted
from governed.policy.arguments import MARKS, TESTS
from governed.policy.commands import parse_command
from governed.policy.globs import check_pattern
from governed.policy.network import UrlRule
from governed.policy.paths import PathPattern

SECTIONS = ("filesystem", "network", "environment", "commands", "tools", "approvals", "labels", "flows")
EFFECTS = ("network", "command", "remote", "write")

Data = dict[str, Any]
Places = dict[str, Place]  # by rule, as a decision names it: "filesystem.deny .env", "tools.refund.max_calls"


def read_policy(node: DocumentNode, other_keys: tuple[str, ...] = ()) -> tuple[Data, Places]:
    """The normal form and its source map. `other_keys` are allowed, and left to the caller."""
    reader = _Reader()
    sections = node.mapping((*SECTIONS, *other_keys))
    data = {}
    for key in SECTIONS:
        if key in sections:
            reader.note(key, sections[key])
            data[key] = getattr(reader, key)(sections[key])
    kept = {key: value for key, value in data.items() if value or key in ("environment", "commands")}
    return kept, {"": node.place} | reader.places


class _Reader:
    """One method for each section."""

    def __init__(self) -> None:
        self.places: Places = {}
        self._rules = 0

    def note(self, rule: str, node: DocumentNode) -> None:
        self.places.setdefault(rule, node.key_place or node.place)

    def filesystem(self, node: DocumentNode) -> Data:
        return self._lists("filesystem", node, ("read", "write", "deny"), PathPattern.parse)

    def network(self, node: DocumentNode) -> Data:
        return self._lists("network", node, ("allow", "deny"), UrlRule.parse)

    def environment(self, node: DocumentNode) -> list[str]:
        return self._patterns("environment", node, _check_variable)

    def commands(self, node: DocumentNode) -> list[str]:
        return self._patterns("commands", node, parse_command)

    def tools(self, node: DocumentNode) -> Data:
        return {name: self._tool(f"tools.{name}", rule) for name, rule in self._named(node)}

    def approvals(self, node: DocumentNode) -> Data:
        keys = node.mapping(("by", "expires", "keys"))
        data: Data = {}
        for key, value in keys.items():
            self.note(f"approvals.{key}", value)
        if "by" in keys:
            data["by"] = _attributes(keys["by"])
            if not data["by"]:
                keys["by"].fail("`by` names no attribute", "Write, for example, `by: {role: manager}`.")
        if "expires" in keys:
            data["expires"] = f"{keys['expires'].seconds()}s"
        if "keys" in keys:
            data["keys"] = _as_set(map(_approver_key, keys["keys"].items()))
        return data

    def labels(self, node: DocumentNode) -> Data:
        data: Data = {}
        for name, label in self._named(node):
            self.note(f"labels.{name}", label)
            checks: dict[str, Callable[[str], object]] = {
                "paths": partial(PathPattern.parse, deny=True),
                "tools": check_pattern,
            }
            data[name] = {
                key: self._patterns(f"labels.{name}.{key}", value, checks[key])
                for key, value in label.mapping(checks).items()
            }
        return data

    def flows(self, node: DocumentNode) -> list[Data]:
        return _as_set(map(self._flow, node.items()))

    def _flow(self, node: DocumentNode) -> Data:
        keys = node.mapping(("after", "effects", "tools", "then"), required=("after", "then"))
        if len(after := keys["after"].texts()) != 1:
            keys["after"].fail("`after` takes one label", "Write one flow for each label.")
        rule = f"flows.{after[0]}"
        self._count(rule, node)
        flow: Data = {"after": after[0], "then": keys["then"].choice(("deny", "ask"))}
        if "effects" in keys:
            flow["effects"] = sorted({item.choice(EFFECTS) for item in keys["effects"].items()})
        if "tools" in keys:
            flow["tools"] = self._patterns(rule, keys["tools"], check_pattern)
        if not flow.get("effects") and not flow.get("tools"):
            node.fail("this flow restricts nothing", "Give it `effects` or `tools`.")
        for effect in flow.get("effects", ()):
            self.note(f"{rule} {effect}", node)
        return flow

    def _tool(self, rule: str, node: DocumentNode) -> Data:
        keys = node.mapping(("deny", "approval", "max_calls", "arguments", "record"))
        self._count(rule, node)
        data: Data = {}
        for key, value in keys.items():
            self.note(f"{rule}.{key}", value)
        if "deny" in keys and keys["deny"].boolean():
            data["deny"] = True
        if "approval" in keys:
            data["approval"] = keys["approval"].choice(("required",))
        if "max_calls" in keys:
            data["max_calls"] = keys["max_calls"].count()
        if "record" in keys:
            data["record"] = self._patterns(f"{rule}.record", keys["record"], check_pattern)
        if "arguments" in keys:
            data["arguments"] = {}
            for name, constraints in self._named(keys["arguments"]):
                self.note(where := f"{rule}.arguments.{name}", constraints)
                data["arguments"][name] = _as_set(self._constraint(where, item) for item in constraints.items())
        return data

    def _constraint(self, rule: str, node: DocumentNode) -> Data:
        self._count(rule, node)
        data: Data = {}
        for key, value in node.mapping((*TESTS, "is", "otherwise")).items():
            self.note(f"{rule}.{key}", value)
            if key in ("min", "max", "max_total"):
                data[key] = exact(value.number())
            elif key == "one_of":
                data[key] = sorted({"null" if item.value is None else item.text() for item in value.items()})
            elif key in ("like", "from"):
                data[key] = self._patterns(f"{rule}.{key}", value, check_pattern)
            elif key == "is":
                data[key] = sorted({item.choice(MARKS) for item in value.items()})
            elif key == "equals_principal":
                data[key] = value.text()
            elif value.choice(("deny", "ask")) == "ask":
                data[key] = "ask"
        if not data.keys() - {"otherwise"}:
            node.fail("this rule tests nothing", f"Give it one of: {', '.join(TESTS)}, is.")
        return data

    def _lists(self, section: str, node: DocumentNode, keys: tuple[str, ...], parse: Callable[..., object]) -> Data:
        lists = {
            key: self._patterns(f"{section}.{key}", value, partial(parse, deny=key == "deny"))
            for key, value in node.mapping(keys).items()
        }
        return {key: patterns for key, patterns in lists.items() if patterns or key != "deny"}

    def _patterns(self, rule: str, node: DocumentNode, check: Callable[[str], object]) -> list[str]:
        self.note(rule, node)
        patterns = set()
        for item in node.items():
            text = normalize("NFC", item.text())
            self._count(f"{rule} {text}", item)
            try:
                check(text)
            except ValueError as error:
                item.fail(f"{quoted(text, 80)} in {rule} can't be used: {error}")
            patterns.add(text)
        return sorted(patterns)

    def _named(self, node: DocumentNode) -> list[tuple[str, DocumentNode]]:
        for name, value in node.mapping().items():
            try:
                check_pattern(name)
            except ValueError as error:
                DocumentNode(None, value.key_place or node.place).fail(
                    f"the name {quoted(name, 80)} can't be used: {error}"
                )
        return sorted(node.mapping().items())

    def _count(self, rule: str, node: DocumentNode) -> None:
        self.note(rule, node)
        self._rules += 1
        if self._rules > limits.RULES:
            node.fail(f"the number of rules {limits.over('RULES')}")


def _as_set(items: Any) -> list[Data]:
    return [item for _, item in sorted({canonical(item): item for item in items}.items())]


def _attributes(node: DocumentNode) -> dict[str, list[str]]:
    return {name: sorted(set(value.texts())) for name, value in node.mapping().items()}


def _approver_key(node: DocumentNode) -> Data:
    keys = {"key": node} if isinstance(node.value, str) else node.mapping(("key", "attributes"), required=("key",))
    text = keys["key"].text()
    try:
        key = VerifierKey.parse(text)
    except InputError as error:
        keys["key"].fail(error.message, error.advice)
    return {"key": str(key), "attributes": _attributes(keys["attributes"]) if "attributes" in keys else {}}


def _check_variable(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("expected the name of one variable, with no value and no wildcard")
