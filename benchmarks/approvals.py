"""Listing and answering over HTTP with 10,000 calls waiting, beside the same with 100, in turns in one run.

Usage: python benchmarks/approvals.py [SMALL_STATE LARGE_STATE]

The states default to two temporary folders. For PostgreSQL, give the URLs of two empty databases.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, chdir
from dataclasses import replace

import httpx
from msgspec import structs

from governed import Agent, Ledger, Principal, Runtime, ScriptedModel, ToolCall, tool
from governed.integrations.server import Access, create_app
from governed.runtime.runtime import engine_of

SIZES = (100, 10_000)
ROUNDS = 40
TOKEN = "a-token-for-the-manager"


@tool
async def refund(amount: int) -> str:
    return "Refunded."


# Two approvers, so that one answer leaves the call waiting, and no run goes on beside the measurement.
POLICY = {"tools": {"refund": {"approval": "required", "approvers": {"by": {"role": "manager"}, "count": 2}}}}
AGENT = Agent(
    "shop", model=ScriptedModel([ToolCall("refund", {"amount": 900}), "Done."]), tools=[refund], policy=POLICY
)


async def fill(runtime, size):
    """One real paused run, and then copies of its question under other ids and requesters."""
    [request] = (await runtime.run(AGENT, "Refund me", principal=Principal("u-0"))).approvals
    broker = engine_of(runtime).broker
    case = await broker.get(request.call)
    for number in range(1, size):
        run = os.urandom(8).hex()
        copied = replace(case.request, call=f"{run}-1", run=run, requester=f"u-{number}")
        await broker.store.approvals.save(structs.replace(case, id=run, root=run, request=copied, revision=0))


async def manager_of(stack, state, size):
    runtime = await stack.enter_async_context(Runtime(state=state, ledger=Ledger(f"ledger-{size}")))
    await fill(runtime, size)
    access = Access(tokens={TOKEN: Principal("mia", {"role": "manager"})}, per_minute=1_000_000)
    transport = httpx.ASGITransport(create_app(AGENT, runtime, access))
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)


async def one_round(http, size, number, times):
    async def timed(work, request):
        start = time.perf_counter()
        reply = (await request).raise_for_status()
        times[work, size].append(time.perf_counter() - start)
        return reply.json()

    await timed("the first page", http.get("/approvals?limit=25"))
    [card, *_] = await timed("a page near the end", http.get(f"/approvals?limit=25&after={size - 70 + number}"))
    answer = {"approved": True, "arguments_digest": card["arguments_digest"]}
    await timed("an answer", http.post(f"/approvals/{card['call']}", json=answer))
    await timed("a search for one call", http.get(f"/approvals?limit=25&q={card['call']}"))


async def main(states):
    times = defaultdict(list)
    async with AsyncExitStack() as stack:
        managers = {size: await manager_of(stack, state, size) for size, state in zip(SIZES, states, strict=True)}
        for number in range(ROUNDS):
            for size, http in managers.items():
                await one_round(http, size, number, times)
    for work in dict.fromkeys(work for work, _ in times):
        small, large = (statistics.median(times[work, size]) * 1_000 for size in SIZES)
        print(f"{work}: {small:.1f} ms with 100, {large:.1f} ms with 10,000, ratio {large / small:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        asyncio.run(main(sys.argv[1:] or ["small", "large"]))
