"""A policy's normal form, as records: what `policy_file` reads, a manifest stores and `layer` compiles.

Lists are sorted and hold nothing twice. None is a key that wasn't written, which changes nothing; an empty list of
grants is one that was, and grants nothing. A field that has its default is left out, and so stays out of the hash.
"""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

EFFECTS = ("network", "command", "remote", "write")
MARKS = ("read_path", "write_path", "url", "text")

Number = int | str  # see `canonical.exact`
Attributes = dict[str, list[str]]

# The reader is what holds a policy to these words. They stand here for the JSON Schema.
Effect = Annotated[str, Meta(extra_json_schema={"enum": list(EFFECTS)})]
Mark = Annotated[str, Meta(extra_json_schema={"enum": list(MARKS)})]
DenyOrAsk = Annotated[str, Meta(extra_json_schema={"enum": ["deny", "ask"]})]


class FilesystemSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    read: list[str] | None = None
    write: list[str] | None = None
    deny: list[str] = field(default_factory=list)

    def grants(self, access: str) -> list[str] | None:
        return self.read if access == "read" else self.write


class NetworkSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    allow: list[str] | None = None
    deny: list[str] = field(default_factory=list)


class ApproversSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Whom one rule asks. With no `by`, that of `approvals` holds."""

    by: Attributes | None = None
    count: int = 1


class ConstraintSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Tests of one argument, in the order in which they are tried; its marks; and the verdict when a test fails."""

    min: Number | None = None
    max: Number | None = None
    max_total: Number | None = None
    one_of: list[str] | None = None
    like: list[str] | None = None
    equals_principal: str | None = None
    from_: list[str] | None = field(default=None, name="from")
    is_: list[Mark] | None = field(default=None, name="is")
    otherwise: DenyOrAsk | None = None  # "deny" is left out
    approvers: ApproversSpec | None = None

    def operand(self, test: str) -> Number | list[str] | None:
        """What stands after the test's name in a policy, or None if it isn't used here."""
        operand: Number | list[str] | None = getattr(self, _FIELD_OF[test])
        return operand

    def only(self, test: str) -> ConstraintSpec:
        return msgspec.convert({test: self.operand(test)}, ConstraintSpec)


_FIELD_OF = dict(zip(ConstraintSpec.__struct_encode_fields__, ConstraintSpec.__struct_fields__, strict=True))
TESTS = tuple(key for key in _FIELD_OF if key not in ("is", "otherwise", "approvers"))


class ClauseSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    that: str  # a condition
    say: str | None = None
    otherwise: DenyOrAsk | None = None
    approvers: ApproversSpec | None = None


class LookupSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tool: str  # in a policy it may be `module:attribute`; a manifest has the tool's name
    parameters: list[str] = field(default_factory=list)  # in the order in which conditions give them
    record: list[str] = field(default_factory=list)

    @property
    def tool_name(self) -> str:
        """For a ceiling, which imports nothing, `module:attribute` stands for the tool of that name."""
        return self.tool.rpartition(":")[2]


class LimitSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It has `max_calls`, or `sum` and `max`."""

    tools: list[str]
    per: list[str] = field(default_factory=list)  # as they were written
    within: str | None = None  # seconds, as in "900s"
    max_calls: int | None = None
    sum: str | None = None
    max: Number | None = None
    say: str | None = None
    otherwise: DenyOrAsk | None = None
    approvers: ApproversSpec | None = None


class ToolRuleSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    deny: bool = False
    approval: str | None = None  # "required"
    approvers: ApproversSpec | None = None
    confirm: bool = False
    max_calls: int | None = None
    arguments: dict[str, list[ConstraintSpec]] | None = None
    record: list[str] | None = None
    subjects: list[str] | None = None  # each is "args.NAME"
    let: dict[str, str] | None = None
    lock: dict[str, str] | None = None
    require: list[ClauseSpec] | None = None  # as they were written, since the first that fails is what a denial says


class ApproverKey(Struct, frozen=True):
    key: str
    attributes: Attributes


class ApprovalsSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    by: Attributes | None = None
    expires: str | None = None  # seconds, as in "900s"
    keys: list[ApproverKey] | None = None


class LabelSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What puts the label on a run."""

    paths: list[str] | None = None
    tools: list[str] | None = None


class FlowSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    after: str
    then: DenyOrAsk
    effects: list[Effect] | None = None
    tools: list[str] | None = None
    approvers: ApproversSpec | None = None


# A section that says nothing is left out only if it is this very object.
NO_FILESYSTEM = FilesystemSpec()
NO_NETWORK = NetworkSpec()
NO_APPROVALS = ApprovalsSpec()


class PolicySpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    filesystem: FilesystemSpec = NO_FILESYSTEM
    network: NetworkSpec = NO_NETWORK
    environment: list[str] | None = None
    commands: list[str] | None = None
    tools: dict[str, ToolRuleSpec] = field(default_factory=dict)
    approvals: ApprovalsSpec = NO_APPROVALS
    labels: dict[str, LabelSpec] = field(default_factory=dict)
    flows: list[FlowSpec] = field(default_factory=list)
    lookups: dict[str, LookupSpec] = field(default_factory=dict)
    limits: dict[str, LimitSpec] = field(default_factory=dict)
    tool_errors: str | None = None  # "hidden"


SECTIONS = PolicySpec.__struct_encode_fields__


def as_data(spec: Struct) -> dict[str, Any]:
    """A copy in plain data, as it is stored and hashed."""
    data: dict[str, Any] = msgspec.to_builtins(spec)
    return data
