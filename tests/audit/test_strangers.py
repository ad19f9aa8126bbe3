"""Entries and options in which an audit could find nothing to check."""

import pytest

from governed import Agent, Budget, ScriptedModel, ToolCall, run_sync, tool
from governed.audit import audit
from governed.errors import InputError
from tests.audit.kit import first, serve
from tests.kit import LEDGER, entries
from tests.ledger.kit import rechain


def misspelt(found):
    found.insert(-1, first(found, verdict="allow") | {"type": "tool.Decided"})


def asked_elsewhere(found):
    first(found, type="model.called")["endpoint"] = "https://elsewhere.test"


def late(found):
    outcome = first(found, type="tool.finished")
    found.insert(
        -1, {key: outcome[key] for key in ("time", "manifest", "run", "call", "status")} | {"type": "tool.late"}
    )


@pytest.mark.parametrize(("forge", "check"), [(misspelt, "entry"), (asked_elsewhere, "model"), (late, "outcome")])
def test_an_entry_that_the_runtime_would_not_have_written_is_a_finding(forge, check):
    serve()
    forge(found := entries())
    rechain(found)
    assert [each.check for each in audit(LEDGER).findings] == [check]


def test_a_planners_entries_are_known():
    serve()
    found = entries()
    found.insert(-1, first(found, type="model.called") | {"type": "run.planned", "skill": "default", "actions": []})
    found[-2] = {key: found[-2][key] for key in ("time", "type", "manifest", "run", "skill", "actions")}
    found[-2] |= {"failure": "", "denied": []}
    rechain(found)
    assert audit(LEDGER).ok


def test_a_call_past_the_budget_is_a_finding():
    @tool
    def ping() -> str: ...

    model = ScriptedModel([ToolCall("ping"), "Done"])
    run_sync(Agent("a", model=model, tools=[ping], budget=Budget(max_tool_calls=1)), "Go")
    found = entries()
    decided, finished = first(found, type="tool.decided"), first(found, type="tool.finished")
    found[-1:-1] = [decided | {"call": "x", "facts": {"calls": 1}}, finished | {"call": "x"}]
    rechain(found)
    assert "used up its tool calls" in audit(LEDGER).findings[0].message


def test_reviewed_manifests_without_a_trust_file_are_refused():
    serve()
    with pytest.raises(InputError, match="trust file"):
        audit(LEDGER, reviewed=["manifest.json"])
