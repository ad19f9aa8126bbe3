import asyncio

import pytest

from governed import Runtime, ToolCall
from governed.errors import RefusedError
from governed.runtime import Quota
from tests.operating.kit import ANA, OTHER_ANA, REFUND, verdict


async def test_replicas_share_each_principals_calls(shop, state):
    agent, quota = shop.agent(policy={"tools": {"get_customer": {"deny": True}}}), Quota(max_tool_calls=5)
    async with Runtime(state=state, quota=quota) as first, Runtime(state=state, quota=quota) as second:
        assert await verdict(first, agent, ToolCall("get_customer", {"customer": "c"}), principal=ANA) == "deny"
        async with first.guard(agent, principal=ANA) as one, second.guard(agent, principal=ANA) as other:
            await asyncio.gather(*(each.call("refund", REFUND.arguments) for each in [one, other] * 4))
        assert len(shop.paid) == 5 and await verdict(second, agent, principal=OTHER_ANA) == "allow"


async def test_a_quota_of_runs_outlives_a_restart_and_slides(shop, state):
    async def run():
        async with Runtime(state=state, quota=Quota(max_runs=1, seconds=2)) as runtime:
            return await runtime.run(shop.agent("Done."), "Go")

    await run()
    with pytest.raises(RefusedError, match="max_runs is 1"):
        await run()
    await asyncio.sleep(2)
    assert (await run()).status == "completed"
