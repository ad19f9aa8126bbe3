"""Reads a policy document into its normal form, a `PolicySpec`. Reading the normal form gives it back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from unicodedata import normalize

from msgspec import Struct

from governed import limits
from governed.errors import InputError
from governed.formats.canonical import canonical, exact
from governed.formats.node import DocumentNode, Place
from governed.formats.notes import VerifierKey
from governed.formats.text import quoted
from governed.policy.approvers_file import read_approvers, read_attributes, read_by
from governed.policy.commands import parse_command
from governed.policy.globs import check_pattern
from governed.policy.network import UrlRule
from governed.policy.paths import PathPattern
from governed.policy.policy_spec import (
    EFFECTS,
    MARKS,
    NO_APPROVALS,
    NO_FILESYSTEM,
    NO_NETWORK,
    SECTIONS,
    TESTS,
    ApprovalsSpec,
    ApproverKey,
    ConstraintSpec,
    FilesystemSpec,
    FlowSpec,
    LabelSpec,
    NetworkSpec,
    Number,
    PolicySpec,
    ToolRuleSpec,
    as_data,
)

if TYPE_CHECKING:
    from governed.policy.business.business_file import BusinessReader

Data = dict[str, Any]  # a record as it is stored
Places = dict[str, Place]  # by rule, as a decision names it: "filesystem.deny .env", "tools.refund.max_calls"
Keys = Mapping[str, DocumentNode]
Check = Callable[[str], object]  # raises `ValueError` for a pattern that can't be used
Spec = TypeVar("Spec", bound=Struct)

_check_path_grant = partial(PathPattern.parse, deny=False)
_check_path_deny = partial(PathPattern.parse, deny=True)
_check_url_grant = partial(UrlRule.parse, deny=False)
_check_url_deny = partial(UrlRule.parse, deny=True)


def read_policy(node: DocumentNode, other_keys: tuple[str, ...] = ()) -> tuple[PolicySpec, Places]:
    """The normal form and its source map. `other_keys` are allowed, and left to the caller."""
    reader = _Reader()
    spec = reader.policy(node.mapping((*SECTIONS, *other_keys)))
    return spec, {"": node.place} | reader.places


class _Reader:
    """One method for each record. It notes where each rule stands, and counts them."""

    def __init__(self) -> None:
        self.places: Places = {}
        self._rules = 0
        self._lookups: DocumentNode | None = None

    @cached_property
    def _business(self) -> BusinessReader:
        from governed.policy.business.business_file import BusinessReader

        return BusinessReader(self._lookups, self._count)

    def policy(self, keys: Keys) -> PolicySpec:
        self._lookups = keys.get("lookups")
        for key in SECTIONS:
            if key in keys:
                self._note(key, keys[key])
        return PolicySpec(
            filesystem=self._filesystem(keys["filesystem"]) if "filesystem" in keys else NO_FILESYSTEM,
            network=self._network(keys["network"]) if "network" in keys else NO_NETWORK,
            environment=self._list("", keys, "environment", _check_variable),
            commands=self._list("", keys, "commands", parse_command),
            tools=self._tools(keys["tools"]) if "tools" in keys else {},
            approvals=self._approvals(keys["approvals"]) if "approvals" in keys else NO_APPROVALS,
            labels=self._labels(keys["labels"]) if "labels" in keys else {},
            flows=_as_set(map(self._flow, keys["flows"].items())) if "flows" in keys else [],
            lookups=self._business.lookups if "lookups" in keys else {},
            limits=self._business.limits(keys["limits"]) if "limits" in keys else {},
            tool_errors=keys["tool_errors"].choice(("hidden",)) if "tool_errors" in keys else None,
        )

    def _filesystem(self, node: DocumentNode) -> FilesystemSpec:
        keys = _keys_of(node, FilesystemSpec)
        spec = FilesystemSpec(
            read=self._list("filesystem", keys, "read", _check_path_grant),
            write=self._list("filesystem", keys, "write", _check_path_grant),
            deny=self._list("filesystem", keys, "deny", _check_path_deny) or [],
        )
        return NO_FILESYSTEM if spec == NO_FILESYSTEM else spec

    def _network(self, node: DocumentNode) -> NetworkSpec:
        keys = _keys_of(node, NetworkSpec)
        spec = NetworkSpec(
            allow=self._list("network", keys, "allow", _check_url_grant),
            deny=self._list("network", keys, "deny", _check_url_deny) or [],
        )
        return NO_NETWORK if spec == NO_NETWORK else spec

    def _tools(self, node: DocumentNode) -> dict[str, ToolRuleSpec]:
        return {name: self._tool(f"tools.{name}", rule) for name, rule in self._named(node)}

    def _tool(self, rule: str, node: DocumentNode) -> ToolRuleSpec:
        keys = _keys_of(node, ToolRuleSpec)
        self._count(rule, node)
        self._note_keys(rule, keys)
        spec = ToolRuleSpec(
            deny="deny" in keys and keys["deny"].boolean(),
            approval=keys["approval"].choice(("required",)) if "approval" in keys else None,
            approvers=read_approvers(keys, asks="approval" in keys, how="approval: required"),
            confirm="confirm" in keys and keys["confirm"].boolean(),
            max_calls=keys["max_calls"].count() if "max_calls" in keys else None,
            record=self._list(rule, keys, "record", check_pattern),
            subjects=self._list(rule, keys, "subjects", _check_subject),
            arguments=self._arguments(rule, keys["arguments"]) if "arguments" in keys else None,
        )
        return self._business.tool_rule(rule, keys, spec) if keys.keys() & {"let", "lock", "require"} else spec

    def _arguments(self, rule: str, node: DocumentNode) -> dict[str, list[ConstraintSpec]]:
        arguments = {}
        for name, constraints in self._named(node):
            where = f"{rule}.arguments.{name}"
            self._note(where, constraints)
            arguments[name] = _as_set(self._constraint(where, item) for item in constraints.items())
        return arguments

    def _constraint(self, rule: str, node: DocumentNode) -> ConstraintSpec:
        self._count(rule, node)
        keys = _keys_of(node, ConstraintSpec)
        self._note_keys(rule, keys)
        asks = "otherwise" in keys and keys["otherwise"].choice(("deny", "ask")) == "ask"
        if not keys.keys() - {"otherwise", "approvers"}:
            node.fail("this rule tests nothing", f"Give it one of: {', '.join(TESTS)}, is.")
        return ConstraintSpec(
            min=_number(keys, "min"),
            max=_number(keys, "max"),
            max_total=_number(keys, "max_total"),
            one_of=_listed_values(keys["one_of"]) if "one_of" in keys else None,
            like=self._list(rule, keys, "like", check_pattern),
            equals_principal=keys["equals_principal"].text() if "equals_principal" in keys else None,
            from_=self._list(rule, keys, "from", check_pattern),
            is_=_words(keys, "is", MARKS),
            otherwise="ask" if asks else None,
            approvers=read_approvers(keys, asks=asks, how="otherwise: ask"),
        )

    def _approvals(self, node: DocumentNode) -> ApprovalsSpec:
        keys = _keys_of(node, ApprovalsSpec)
        self._note_keys("approvals", keys)
        spec = ApprovalsSpec(
            by=read_by(keys["by"]) if "by" in keys else None,
            expires=f"{keys['expires'].seconds()}s" if "expires" in keys else None,
            keys=_as_set(map(_approver_key, keys["keys"].items())) if "keys" in keys else None,
        )
        return NO_APPROVALS if spec == NO_APPROVALS else spec

    def _labels(self, node: DocumentNode) -> dict[str, LabelSpec]:
        labels = {}
        for name, label in self._named(node):
            rule = f"labels.{name}"
            self._note(rule, label)
            keys = _keys_of(label, LabelSpec)
            labels[name] = LabelSpec(
                paths=self._list(rule, keys, "paths", _check_path_deny),
                tools=self._list(rule, keys, "tools", check_pattern),
            )
        return labels

    def _flow(self, node: DocumentNode) -> FlowSpec:
        keys = node.mapping(("after", "effects", "tools", "then", "approvers"), required=("after", "then"))
        if len(after := keys["after"].texts()) != 1:
            keys["after"].fail("`after` takes one label", "Write one flow for each label.")
        rule = f"flows.{after[0]}"
        self._count(rule, node)
        flow = FlowSpec(
            after=after[0],
            then=keys["then"].choice(("deny", "ask")),
            effects=_words(keys, "effects", EFFECTS),
            tools=self._patterns(rule, keys["tools"], check_pattern) if "tools" in keys else None,
            approvers=read_approvers(keys, asks=keys["then"].text() == "ask", how="then: ask"),
        )
        if not flow.effects and not flow.tools:
            node.fail("this flow restricts nothing", "Give it `effects` or `tools`.")
        for effect in flow.effects or ():
            self._note(f"{rule} {effect}", node)
        return flow

    def _list(self, owner: str, keys: Keys, key: str, check: Check) -> list[str] | None:
        """The patterns under a key, or None if it wasn't written."""
        if key not in keys:
            return None
        return self._patterns(f"{owner}.{key}" if owner else key, keys[key], check)

    def _patterns(self, rule: str, node: DocumentNode, check: Check) -> list[str]:
        self._note(rule, node)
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
        self._note(rule, node)
        self._rules += 1
        if self._rules > limits.RULES:
            node.fail(f"the number of rules {limits.over('RULES')}")

    def _note(self, rule: str, node: DocumentNode) -> None:
        self.places.setdefault(rule, node.key_place or node.place)

    def _note_keys(self, rule: str, keys: Keys) -> None:
        for key, value in keys.items():
            self._note(f"{rule}.{key}", value)


def _keys_of(node: DocumentNode, kind: type[Struct]) -> Keys:
    return node.mapping(kind.__struct_encode_fields__)


def _as_set(items: Iterable[Spec]) -> list[Spec]:
    by_bytes = {canonical(as_data(item)): item for item in items}
    return [by_bytes[key] for key in sorted(by_bytes)]


def _number(keys: Keys, key: str) -> Number | None:
    return exact(keys[key].number()) if key in keys else None


def _words(keys: Keys, key: str, known: tuple[str, ...]) -> list[str] | None:
    return sorted({item.choice(known) for item in keys[key].items()}) if key in keys else None


def _listed_values(node: DocumentNode) -> list[str]:
    return sorted({"null" if item.value is None else item.text() for item in node.items()})


def _approver_key(node: DocumentNode) -> ApproverKey:
    keys = {"key": node} if isinstance(node.value, str) else node.mapping(("key", "attributes"), required=("key",))
    text = keys["key"].text()
    try:
        key = VerifierKey.parse(text)
    except InputError as error:
        keys["key"].fail(error.message, error.advice)
    return ApproverKey(str(key), read_attributes(keys["attributes"]) if "attributes" in keys else {})


def _check_variable(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("expected the name of one variable, with no value and no wildcard")


def _check_subject(text: str) -> None:
    if not re.fullmatch(r"args\.\S+", text):
        raise ValueError("expected an argument, such as args.customer")
