import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from governed import Agent, Ledger, Policy
from governed.formats.node import DocumentNode
from governed.integrations.web.access import read_principals
from governed.review.gate.trust import Trust
from schemas.generate import documents
from tests.audit.kit import serve
from tests.kit import ROOT, cli, entries, write

# Between them, these reach every mapping and every choice of words that a reader knows.
SAMPLES = {
    "agent": """
        version: 1
        name: full
        model:
          - {provider: openai, name: small, reasoning: low}
          - {provider: scripted, script: [{tool: read_file, arguments: {path: a}}, Done.]}
        policy: [policy.yaml, {filesystem: {read: notes/**}}]
        budget: {max_steps: 5}
        mcp: {files: {url: "https://h.test/sse", transport: sse, oauth: {grant: browser}}}
        a2a: {other: {url: "https://h.test", headers_env: {X-Key: SECRET}}}
        skills:
          ask: {tool: other}
          find: {tools: "files_*"}
          answer: {tools: [read_file, {knowledge: hours, description: When we open., text: At nine.}]}
        skill_library: {from: skills}
        memory: {kind: summarising, compression: {last: 2}}
        profiles:
          whole: {memory: {kind: summarising, compression: whole}}
          window: {memory: {kind: window, turns: 3}}
          vector: {memory: {kind: vector, nearest: 3}}
          none: {memory: {kind: none}}
        """,
    "policy": """
        version: 1
        filesystem: {read: [notes/**], write: }
        network: {allow: h.test}
        tools:
          "*": {approval: required, arguments: {"p*": [{is: read_path}, {one_of: [a, 1], otherwise: ask}]}}
          "w*": {subjects: [args.path], approval: required, approvers: {count: 1}}
          "r*": {let: {who: principal.id}, lock: {who: who}, require: ["who != ''", {that: "true", otherwise: ask}]}
        tool_errors: hidden
        lookups: {note: {tool: read_file, parameters: path}}
        limits: {reads: {tools: read_file, per: principal.id, within: 24h, max_calls: 5}}
        approvals: {by: {role: manager}, expires: 72h, keys: [{key: KEY}]}
        labels: {private: {paths: notes}}
        flows: [{after: private, effects: [network], then: deny}]
        examples: [{tool: read_file, arguments: {path: .env}, expect: deny, given: {earlier: {a: [{result: 1}]}}}]
        """,
    "ceiling": "{version: 1, models: ['https://h.test'], mcp: [{command: [server, notes]}], a2a: []}",
    "principals": "{version: 1, principals: {ana: {token_env: TOKEN, attributes: {role: manager}}}}",
    "trust": """
        version: 1
        reviewers: {security: KEY, ana: [{github: ana, until: "2027-03-31", emails: ana@example.com}]}
        ceiling: ceiling.yaml
        claims:
          own: {tools: refund, always: args.customer == principal.id}
          few: {tools: refund, unasked: {max_calls: 5}}
          tight: {agents: support, after: private, never: network}
        """,
}
SHIPPED = {
    "agent": [*ROOT.glob("examples/*/agent.yaml"), *ROOT.glob("cli/*/*/agent.yaml")],
    "policy": [*ROOT.glob("policies/*.yaml"), *ROOT.glob("cli/*/*/policy.yaml")],
    "ceiling": [],
    "principals": [],
    "trust": [ROOT / "trust.yaml", *ROOT.glob("cli/*/*/trust.yaml")],
    "manifest": [*ROOT.glob("manifests/*.json")],
}
RELEASED_LEDGERS = sorted({segment.parent for segment in ROOT.glob("tests/compatibility/**/000000000000.jsonl")})


def published(kind):
    return json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())


def errors(kind, text):
    return [error.message for error in Draft202012Validator(published(kind)).iter_errors(yaml.safe_load(text))]


def word_lists(schema):
    """The keys of each closed mapping, and each choice of words."""
    if isinstance(schema, dict):
        if schema.get("additionalProperties") is False:
            yield frozenset(schema["properties"])
        if "enum" in schema:
            yield frozenset(schema["enum"])
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from word_lists(part)


@pytest.fixture
def samples(work):
    key = cli("keygen", "a.key").stdout.strip()
    write({f"{kind}.yaml": text.replace("KEY", key) for kind, text in SAMPLES.items()})
    write({"skills/greet/SKILL.md": "---\nname: greet\ndescription: Greet.\n---\nSay hello."})
    write({"mcp.lock.json": '{"version": 1, "servers": {"files": {"tools": {"find": {"inputSchema": {}}}}}}'})
    write({"manifest.yaml": Agent.load("agent.yaml").manifest().to_json()})


def test_the_published_files_are_current():
    assert {file.name: file.read_text() for file in ROOT.glob("schemas/*.json")} == documents(), "run `make schemas`"


def test_the_schemas_know_exactly_the_keys_and_words_that_the_readers_do(samples, monkeypatch):
    known = {frozenset(["kind"])}  # a mapping of `kind` alone needs no check

    def recording(method):
        def recorded(node, words=None, *more, **options):
            known.update([frozenset(words)] if words else [])
            return method(node, words, *more, **options)

        return recorded

    monkeypatch.setattr(DocumentNode, "mapping", recording(DocumentNode.mapping))
    monkeypatch.setattr(DocumentNode, "choice", recording(DocumentNode.choice))
    for profile in (None, *yaml.safe_load(SAMPLES["agent"])["profiles"]):
        Agent.load("agent.yaml", profile=profile)
    Policy.load("policy.yaml")
    Trust.load("trust.yaml")
    monkeypatch.setenv("TOKEN", "t" * 16)
    read_principals("principals.yaml")
    described = {words for kind in SAMPLES for words in word_lists(published(kind))}
    assert described == known, "edit schemas/generate.py and SAMPLES, then run `make schemas`"


@pytest.mark.parametrize("kind", SHIPPED)
def test_a_schema_accepts_good_files_and_refuses_a_misspelt_key(kind, samples):
    Draft202012Validator.check_schema(published(kind))
    for file in (Path(f"{kind}.yaml"), *SHIPPED[kind]):
        assert errors(kind, file.read_text()) == [], file
        assert errors(kind, file.read_text().replace("version", "verison"))


@pytest.mark.parametrize("text", ["filesystem: {reed: a}", "tools: {a: {max_calls: many}}", "flows: [{after: a}]"])
def test_a_schema_refuses_a_fault_deep_in_a_policy(text):
    assert errors("policy", f"version: 1\n{text}")
    assert errors("agent", f"version: 1\nname: a\nskills: {{a: {{policy: {{{text}}}}}}}")


def test_real_entries_validate_and_a_misspelt_one_does_not():
    serve()
    validator = Draft202012Validator(published("ledger-entry"))
    stored = [entry for folder in RELEASED_LEDGERS for entry in Ledger(folder).entries()]
    assert stored
    for entry in (*entries(), *stored):
        validator.validate(entry)
    decided = entries("tool.decided")[0]
    for damage in ({"verdict": "maybe"}, {"type": "tool.Decided"}, {"facts": {"calls": "1"}}, {"hash": "x"}):
        assert not validator.is_valid(decided | damage)
