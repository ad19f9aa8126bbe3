"""`Runtime(trust=…)`, and what the auditor then needs: the ledger and the trust file."""

import json
import shutil
from pathlib import Path

import pytest

from governed import Agent, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.errors import InputError, RefusedError
from tests.kit import LEDGER, cli, entries, write


def build(write_to="**", **options):
    model = ScriptedModel([ToolCall("write_file", {"path": "reviews/mine.note", "content": "x"}), "Done."])
    return Agent("clerk", model=model, tools=["write_file"], policy={"filesystem": {"write": write_to}}, **options)


def trust(threshold=1, **terms):
    reviewers = {name: {"key": Path(f"{name}.key.pub").read_text().strip(), **terms} for name in ("ana", "bo")}
    write({"trust.yaml": json.dumps({"version": 1, "reviewers": reviewers, "threshold": threshold})})


@pytest.fixture(autouse=True)
def reviewed(work):
    for name in ("ana", "bo"):
        cli("keygen", f"{name}.key")
    trust()
    write({"manifest.json": build().manifest().to_json()})
    assert cli("manifest", "approve", "none", "manifest.json", "--key", "ana.key").exit_code == 0


@pytest.mark.parametrize("changes", [{}, {"instructions": "Be brief."}, {"write_to": "reviews/**"}])
async def test_a_reviewed_manifest_runs_after_its_reviews_are_in_the_ledger(changes):
    async with Runtime(trust="trust.yaml") as runtime:
        for _ in range(2):
            await runtime.run(build(**changes), "Go")
    [reviewed] = entries("manifest.reviewed")
    assert reviewed["reviewers"] == ["ana"] and reviewed["seq"] < entries("run.started")[0]["seq"]
    assert ("within" in reviewed, entries("tool.decided")[0]["rule"]) == ("write_to" in changes, "protected")
    shutil.rmtree("reviews")
    assert audit(LEDGER, trust="trust.yaml").findings == []
    trust(threshold=2)
    assert [each.check for each in audit(LEDGER, trust="trust.yaml").findings] == ["review"]


@pytest.mark.parametrize(
    ("terms", "grant", "says"),
    [
        ({}, "/**", "wider than every reviewed manifest"),
        ({"threshold": 2}, "**", "signed no manifest"),
        ({"until": "2020-01-01"}, "**", "signed no manifest"),
        ({"from": "2999-01-01"}, "**", "signed no manifest"),
    ],
)
async def test_any_other_is_refused_before_anything_is_recorded(terms, grant, says):
    trust(**terms)
    async with Runtime(trust="trust.yaml") as runtime:
        with pytest.raises(RefusedError, match=says):
            await runtime.run(build(grant), "Go")
    assert entries() == []


async def test_a_wider_manifest_in_place_of_the_kept_one_covers_nothing():
    next(Path("reviews").glob("*.manifest")).write_text(build("/**").manifest().to_json())
    async with Runtime(trust="trust.yaml") as runtime:
        with pytest.raises(RefusedError):
            await runtime.run(build("/**"), "Go")


@pytest.mark.parametrize("options", [{"reviews": "reviews"}, {"trust": "trust.yaml", "reviews": "x"}, {"trust": "x"}])
def test_a_missing_trust_file_or_folder_is_an_error(options):
    with pytest.raises(InputError):
        Runtime(**options)


def test_the_command_takes_a_trust_file():
    write({"agent.yaml": "{version: 1, name: other, model: {provider: scripted, script: [ok]}}"})
    done = cli("run", "agent.yaml", "Go", "--trust", "trust.yaml")
    assert done.exit_code != 0 and "signed no manifest of that agent" in done.stderr
