"""Writes the JSON Schemas in this folder: `make schemas`.

They help an editor. Governed's own readers are what decide, and tests/test_schemas.py holds the two together.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from governed.ledger.records import Record
from governed.manifest.spec import AgentSpec
from governed.models.providers.presets import PRESETS
from governed.policy.policy_spec import EFFECTS, MARKS

Schema = dict[str, Any]


def record(required: Iterable[str] = (), /, **properties: Schema) -> Schema:
    """A key with nothing after it reads as an empty mapping."""
    kind = {"type": "object", "required": list(required)} if required else {"type": ["object", "null"]}
    return kind | {"properties": properties, "additionalProperties": False}


def named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def many(item: Schema) -> Schema:
    """One value stands for a list of one."""
    return either({"type": ["array", "null"], "items": item}, item)


def choice(*words: str) -> Schema:
    return {"enum": list(words)}


def ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def told(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


TEXT = {"type": ["string", "number", "boolean"]}  # a scalar is read as it was typed
TEXTS = many(TEXT)
NUMBER = {"type": ["number", "string"]}
COUNT = {"type": "integer", "minimum": 0}
BOOLEAN = {"type": "boolean"}
CODE = told("module:attribute", {"type": "string", "pattern": ":"})
KEY = told("A verifier key, as `governed keygen` prints it.", {"type": "string"})
HEAD = {"version": told("The version of the format.", {"const": 1}), "$schema": {"type": "string"}}

APPROVERS = told(
    "Whom this rule asks.",
    record(
        by=told("In place of approvals.by.", named(TEXTS)),
        count=told("How many people. The default is one.", {"type": "integer", "minimum": 1}),
    ),
)
CONSTRAINT = record(
    min=told("The least that the value may be.", NUMBER),
    max=told("The most that the value may be.", NUMBER),
    max_total=told("The most that the values may add up to over a run.", NUMBER),
    one_of=told("The only values allowed.", many(either(TEXT, {"type": "null"}))),
    like=told("`*` never matches whitespace or any of ,;@<>", TEXTS),
    equals_principal=told("An attribute of the principal.", TEXT),
    otherwise=told("The verdict when a test fails. The default is deny.", choice("deny", "ask")),
    approvers=APPROVERS,
    **{
        "from": told("`user`, or tools whose results are trusted.", TEXTS),
        "is": told("Marks the argument as a path or URL, or as neither.", many(choice(*MARKS))),
    },
)
CONDITION = told("In CEL: see docs/business-rules.md.", TEXT)
OTHERWISE = {
    "say": told("What the model and the approver are told if it fails.", TEXT),
    "otherwise": CONSTRAINT["properties"]["otherwise"],
    "approvers": APPROVERS,
}
LOOKUP = record(
    ["tool"],
    tool=told("An idempotent tool: its name, or module:attribute.", TEXT),
    parameters=told("Its arguments, in the order in which conditions give them.", TEXTS),
    record=told("Fields of its result that the ledger keeps in clear.", TEXTS),
)
LIMIT = record(
    ["tools"],
    tools=told("Whose calls count, together.", TEXTS),
    per=told("Each set of values has a count of its own.", many(CONDITION)),
    within=told("A sliding window, such as 24h.", {"type": "string", "pattern": "^[0-9]+ ?[smhd]$"}),
    max_calls=told("The most calls.", COUNT),
    sum=told("The amount to add up, such as args.amount.", TEXT),
    max=told("The most that `sum` may come to.", NUMBER),
    **OTHERWISE,
)
PRINCIPAL = told("The attributes of whoever the run is for.", named({}))
LABELS = told("The labels that the run has.", TEXTS)
GIVEN = record(
    now=told("The time of the decision.", TEXT),
    lookups=told('Results, under order("A-1"), or order for any arguments.', named({})),
    failing=told("Lookups that fail.", TEXTS),
    earlier=told(
        "Earlier calls, by tool.",
        named(many(record(args=told("Its arguments.", {}), result=told("What it returned.", {})))),
    ),
    limits=told("How much of each is used.", named(either(NUMBER, {"type": "array"}))),
    principal=PRINCIPAL,
    labels=LABELS,
    calls=told("How often the run has called this tool.", COUNT),
    totals=told("What each argument has added up to in the run.", named(NUMBER)),
    **{"from": told("What the `user` has typed, and what tools have returned.", named(TEXTS))},
)
TOOL_RULE = record(
    let=told("Names for this rule's conditions.", named(CONDITION)),
    lock=told("Calls that share a name and value run one at a time.", named(CONDITION)),
    require=told("All must hold.", many(either(CONDITION, record(["that"], that=CONDITION, **OTHERWISE)))),
    deny=told("Deny every call.", BOOLEAN),
    approval=told("Every call waits for a person.", choice("required")),
    approvers=APPROVERS,
    confirm=told("The requester must say yes to the exact call.", BOOLEAN),
    max_calls=told("The most calls of each such tool in one run, with its children.", COUNT),
    arguments=told("Nested fields are dotted.", named(many(ref("constraint")))),
    record=told("Arguments that the ledger keeps in clear.", TEXTS),
    subjects=told("Whom a call is about, such as args.customer, for erasure.", TEXTS),
)
FLOW = record(
    ["after", "then"],
    after=told("A label.", TEXTS),
    effects=told("It holds for calls with one of these effects.", many(choice(*EFFECTS))),
    tools=told("It holds for calls of these tools.", TEXTS),
    then=told("Their verdict.", choice("deny", "ask")),
    approvers=APPROVERS,
)
EXAMPLE = record(
    ["tool", "expect"],
    tool=told("The tool that is called.", TEXT),
    expect=told("The verdict that the call must get.", choice("allow", "ask", "deny")),
    arguments=told("The call's arguments.", named({})),
    skill=told("The skill that makes the call.", TEXT),
    principal=PRINCIPAL,
    labels=LABELS,
    input=told("What the user typed.", TEXT),
    given=told("What to suppose. No lookup is run.", GIVEN),
)
SECTIONS = {
    "filesystem": told(
        "Path patterns. Denies beat grants.",
        record(
            read=told("What may be read.", TEXTS),
            write=told("What may be written. That doesn't allow reading.", TEXTS),
            deny=told("What may be neither, whatever is granted.", TEXTS),
        ),
    ),
    "network": told(
        "[METHOD ]scheme://host[:port][/path pattern], or a bare host.",
        record(allow=told("What may be reached.", TEXTS), deny=told("What may not, whatever is allowed.", TEXTS)),
    ),
    "environment": told("The only variables that a child process inherits.", TEXTS),
    "commands": told("Argument vectors: * is one argument, and ** the rest.", TEXTS),
    "tools": told("Only restricts: skills are what grant tools.", named(TOOL_RULE)),
    "approvals": told(
        "The terms for each rule that asks and names nobody.",
        record(
            by=told("Attributes that an approver must have.", named(TEXTS)),
            expires=told("Such as 15m, 72h or 7d.", {"type": "string", "pattern": "^[0-9]+ ?[smhd]$"}),
            keys=told(
                "Keys that may sign an answer.",
                many(either(KEY, record(["key"], key=KEY, attributes=told("Those of its holder.", named(TEXTS))))),
            ),
        ),
    ),
    "labels": told(
        "What puts each label on a run.",
        named(record(paths=told("Reading one of these.", TEXTS), tools=told("Calling one of these.", TEXTS))),
    ),
    "flows": told("What a run may no longer do once it has a label.", many(ref("flow"))),
    "lookups": told("Tools that the guard may call for itself. Each is a function in conditions.", named(LOOKUP)),
    "limits": told("Counted across runs, threads, processes and replicas.", named(LIMIT)),
    "tool_errors": told("The model gets only the class of a tool's exception.", choice("hidden")),
}
POLICY = {**HEAD, **SECTIONS, "examples": told("Calls for `governed policy test`.", many(ref("example")))}
RULE_PARTS = {"constraint": CONSTRAINT, "flow": FLOW}
POLICY_PARTS = {**RULE_PARTS, "example": EXAMPLE}

CEILING = {
    **POLICY,
    "models": told("The only model endpoints allowed.", TEXTS),
    "mcp": told(
        "The only MCP servers allowed.",
        many(record(command=told("A local server's.", TEXTS), url=told("A remote server's.", TEXT))),
    ),
    "a2a": told("The only remote agents allowed.", TEXTS),
}
DAY = told("A date in UTC, such as 2027-03-31. That day counts.", {"type": "string"})
REVIEWER = record(
    key=KEY,
    github=told("A login.", TEXT),
    until=DAY,
    emails=told("A commit by one of these makes the change their own.", TEXTS),
    **{"from": DAY},
)
UNASKED = record(**{key: LIMIT["properties"][key] for key in ("per", "within", "max_calls", "sum", "max")})
BOUND = {"agents": told("Those that it binds. The default is all.", TEXTS)}
OF_TOOLS = {**BOUND, "tools": told("Whose calls it is about.", TEXTS)}
CLAIM = either(
    record(["tools", "always"], **OF_TOOLS, always=told("A condition that is true of each call that runs.", TEXT)),
    record(["tools", "unasked"], **OF_TOOLS, unasked=told("The most that runs with no approver.", UNASKED)),
    record(
        ["after", "never"],
        **BOUND,
        after=told("A label.", TEXT),
        never=told("The effects that no call has after it.", many(choice(*EFFECTS))),
    ),
)
TRUST = {
    **HEAD,
    "reviewers": told("By name: a key, or a key or GitHub login with its dates.", named(many(either(KEY, REVIEWER)))),
    "ci_key": told("The key with which the CI signs for an approval on GitHub.", KEY),
    "claims": told("What must hold of every possible run: see docs/claims.md.", named(CLAIM)),
    "exclude": told("Where the gate looks for no agent, as lines of a .gitignore.", TEXTS),
    "threshold": told("How many must sign a widening.", {"type": "integer", "minimum": 1}),
    "ceiling": told("A policy that no agent may exceed, relative to this file.", TEXT),
}
PRINCIPALS = told("By id.", named(record(["token_env"], token_env=TEXT, attributes=named({}), id=TEXT, tenant=TEXT)))

MODEL = either(
    told("provider:name", {"type": "string"}),
    record(
        ["provider", "script"],
        provider={"const": "scripted"},
        script=many(either(TEXT, many(record(["tool"], tool=TEXT, arguments={})))),
    ),
    record(
        ["name"],
        provider=choice(*PRESETS, "scripted"),
        **dict.fromkeys(("name", "base_url", "api_key_env", "api", "region", "project"), TEXT),
        **dict.fromkeys(("api_key_header", "token_file", "client_certificate", "client_key"), TEXT),
        **dict.fromkeys(("constrained", "cache", "inline_tools", "prefix_guard"), BOOLEAN),
        **dict.fromkeys(("max_tokens", "context", "retries"), COUNT),
        **dict.fromkeys(("temperature", "timeout"), NUMBER),
        reasoning=either(choice("off", "low", "medium", "high"), COUNT, {"const": False}),
        headers=named(TEXT),
        parameters=named({}),
    ),
)
COMPRESSION = either(choice("whole"), record(last=COUNT, chunks=COUNT, facts=named(TEXT)))
MEMORIES: dict[str, dict[str, Schema]] = {
    "none": {},
    "window": {"turns": COUNT},
    "summarising": {"after": COUNT, "keep": COUNT, "compression": COMPRESSION, "model": many(ref("model"))},
    "vector": {"nearest": COUNT, "recent": COUNT, "embedder": TEXT},
}
TOOL = either(
    told("A built-in tool, or module:attribute.", {"type": "string"}),
    record(["knowledge", "description"], knowledge=TEXT, description=TEXT, text=TEXT, file=TEXT),
)
GRANTS = {
    "tools": many(ref("tool")),
    "policy": told("A file, a mapping, or a list of them.", many(either({"type": "string"}, ref("policy")))),
}
ENDPOINT = {
    "url": TEXT,
    "token_env": told("The variable that holds a bearer token.", TEXT),
    "headers_env": told("For each header, the variable that holds its value.", named(TEXT)),
    "timeout": told("Seconds for one call.", NUMBER),
}
OAUTH = record(
    **dict.fromkeys(("issuer", "client_id", "client_secret_env", "client_metadata_url"), TEXT),
    scopes=TEXTS,
    grant=choice("browser", "client_credentials"),
)
SERVER = record(
    command=TEXTS,
    idempotent=TEXTS,
    policy=GRANTS["policy"],
    transport=choice("http", "sse"),
    oauth=either(BOOLEAN, OAUTH),
    **ENDPOINT,
)
SKILL = record(description=TEXT, instructions=TEXTS, function=CODE, tool=ref("tool"), children=many(CODE), **GRANTS)
AGENT = {
    "name": TEXT,
    "instructions": TEXTS,
    "model": told("In a list, the rest are fallbacks.", many(ref("model"))),
    "proxy": TEXT,
    "sandbox": record(
        system=told("More folders that programs may read and be found in.", TEXTS),
        memory_mib=COUNT,
        processes=COUNT,
        scratch_mib=COUNT,
        timeout=NUMBER,
        unsafe_unconfined=told("Run programs with no sandbox at all.", BOOLEAN),
    ),
    "budget": record(max_steps=COUNT, max_tool_calls=COUNT, max_tokens=COUNT, max_seconds=NUMBER),
    **GRANTS,
    "mcp": told("MCP servers, each with a `command` or a `url`. Their tools are named SERVER_TOOL.", named(SERVER)),
    "a2a": told("Remote agents, each of which is a tool.", named(record(["url"], description=TEXT, **ENDPOINT))),
    "skills": named(SKILL),
    "skill_library": record(["from"], **{"from": TEXTS}, use=TEXTS, **GRANTS),
    **dict.fromkeys(("interceptors", "hooks", "guardrails", "listeners"), many(CODE)),
    **dict.fromkeys(("input", "output", "router"), CODE),
    "memory": either(
        choice(*MEMORIES), CODE, *(record(["kind"], kind={"const": kind}, **keys) for kind, keys in MEMORIES.items())
    ),
}
AGENT_PARTS = {**POLICY_PARTS, "policy": record(**POLICY), "model": MODEL, "tool": TOOL}


def described(kind: Any) -> tuple[Schema, dict[str, Schema]]:
    """The schema of a record, or of a union of them, and the parts that it refers to."""
    (schema,), parts = msgspec.json.schema_components([kind])
    for part in parts.values():
        part.pop("description", None)  # a docstring is for readers of the source
    return schema, parts


def manifest() -> tuple[Schema, dict[str, Schema]]:
    """A manifest is refused if it has a field that no record has."""
    schema, parts = described(AgentSpec)
    return schema, {name: part | {"additionalProperties": False} for name, part in parts.items()}


def ledger_entry() -> tuple[Schema, dict[str, Schema]]:
    """A record, with its place in the chain. Readers ignore the fields that they don't know."""
    schema, parts = described(Record)
    digest = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
    chained = {"seq": COUNT, "prev": digest, "time": {"type": "string"}, "mac": {"type": "string"}, "hash": digest}
    return {"required": ["seq", "prev", "time", "hash"], "properties": chained, "anyOf": schema["anyOf"]}, parts


def documents() -> dict[str, str]:
    """The text of each file, by its name."""
    profiles = told("Top-level keys that --profile replaces.", named(record(**AGENT)))
    schemas = {
        "agent": (record(["version", "name"], **HEAD, **AGENT, profiles=profiles), AGENT_PARTS),
        "policy": (record(["version"], **POLICY), POLICY_PARTS),
        "ceiling": (record(["version"], **CEILING), POLICY_PARTS),
        "trust": (record(["version"], **TRUST), {}),
        "principals": (record(["version", "principals"], **HEAD, principals=PRINCIPALS), {}),
        "manifest": manifest(),
        "ledger-entry": ledger_entry(),
    }
    texts = {}
    for kind, (schema, parts) in schemas.items():
        title = "Governed ledger entry" if kind == "ledger-entry" else f"Governed {kind} file"
        head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
        texts[f"{kind}.schema.json"] = json.dumps(head | schema | ({"$defs": parts} if parts else {}), indent=2) + "\n"
    return texts


if __name__ == "__main__":
    for name, text in documents().items():
        Path(__file__).with_name(name).write_bytes(text.encode())
