import pytest

from governed import Ledger, Runtime
from governed.audit import audit
from tests.arguments.planting import foreign_tool, function_tool, try_tool


@pytest.mark.parametrize("make", [function_tool, foreign_tool])
async def test_each_leaf_of_a_random_tool_is_decided_and_the_executor_gets_what_was(make, work):
    async with Runtime(ledger=Ledger("ledger", sync="os")) as runtime:
        leaves = [await try_tool(runtime, work, make, seed) for seed in range(200)]
    assert sum(leaves) > 400
    assert audit("ledger").findings == []
