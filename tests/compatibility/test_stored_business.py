"""A policy with business rules keeps its hash, and its counts, earlier calls and paused run open."""

from governed import Agent, Manifest, Principal, Runtime
from governed.audit import audit
from tests.compatibility.test_stored_approvals import restore

ANA = Principal("ana", tenant="acme")


async def test_a_paused_run_goes_on_with_its_earlier_calls_and_the_stored_count(work):
    restore("v2/business", work)
    agent = Agent.load("agent.yaml")
    assert agent.manifest() == Manifest.load("manifest.json")
    async with Runtime(ledger="ledger", state="state", carry_over=True) as runtime:
        [request] = await runtime.approvals()
        await runtime.approve(request.call, by=Principal("lea", tenant="acme"))
        assert (await runtime.resume(agent, request.run)).status == "completed"
        async with runtime.guard(agent, principal=ANA) as guard:
            await guard.call("identify")
            outcomes = [await guard.call("refund", {"order_id": "C", "amount": amount}) for amount in (6, 5)]
    assert [each.verdict for each in outcomes] == ["deny", "allow"] and audit("ledger").findings == []
