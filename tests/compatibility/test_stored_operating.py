"""A stored state with a halt, a subject, and a turn that failed on its model after a refund."""

from pathlib import Path

import pytest

from governed import Manifest, Runtime
from governed.audit import audit
from tests.compatibility.test_stored_approvals import restore
from tests.operating.kit import ANA, OTHER_ANA, REFUND, Shop, verdict

POLICY = {"tool_errors": "hidden", "tools": {"refund": {"subjects": ["args.customer"]}}}


@pytest.fixture
async def runtime(work):
    restore("v2/operating", work)
    async with Runtime(ledger="ledger", state="state") as runtime:
        yield runtime
    assert audit(["ledger"]).findings == []


async def test_its_halt_holds(runtime):
    agent = Shop().agent()
    assert [await verdict(runtime, agent, principal=each) for each in (ANA, OTHER_ANA)] == ["allow", "deny"]


async def test_the_next_turn_is_told_of_the_refund(runtime):
    shop = Shop()
    await runtime.run(shop.agent("Yes."), "Did it work?", principal=ANA, thread="t")
    assert "Refunded 5 to c-1." in shop.last_told()


async def test_the_run_resumes_under_the_same_manifest_and_its_subject_is_found(runtime):
    shop, [journal] = Shop(), Path("state/journals").iterdir()
    agent = shop.agent(REFUND, "Done.", policy=POLICY)
    assert agent.manifest().hash == Manifest.load("manifest.json").hash
    assert ((await runtime.resume(agent, journal.stem)).output, shop.paid) == ("Done.", [])
    assert await runtime.erase(subject="c-1", tenant="acme") == [journal.stem]
