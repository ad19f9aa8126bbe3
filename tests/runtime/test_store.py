"""What every store must do. tests/real/test_postgres.py runs the same class against PostgreSQL."""

import asyncio
import time
from dataclasses import replace

import pytest
from msgspec import structs

from governed import Agent, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.errors import InputError, RefusedError
from governed.guard import ApprovalRequest
from governed.models import Message
from governed.runtime.approvals.cases import Case
from governed.runtime.state import Header, Store, Turn, open_store
from governed.runtime.state.rows import Computed, PausedRow, StoredPrincipal
from tests.kit import cli

A, B, C = "a" * 16, "b" * 16, "c" * 16
ODD = "nul \0, 'quotes', ☃ and a lone \ud800"
THREAD = "ann", "t'; DROP TABLE turns; --"


def header(run, owner="ann", thread=None, turns=0):
    attempt = {"manifest": "m", "ledger": "l", "seq": 1, "boot": "", "time": ""}
    order = {"agent": "a", "input": "", "skill": None, "workspace": "/", "labels": [], "salt": ""}
    place = {"principal": StoredPrincipal(owner, {}), "thread": thread, "turns": turns}
    return Header(run=run, version=1, **attempt, **order, **place)


def case(call, root=A):
    asked = ApprovalRequest(call, A, "a", "m", "s", "t", {"x": ODD}, "d", "r", "why", "ann", time.time() + 60, [], [])
    asked = replace(asked, needs=[], reasons=[], approved_by=[])
    return Case(version=2, id=call, request=asked, root=root, agent="a")


def turn(run, text="hi"):
    return Turn(run, {"": [Message("user", text)]}, {"summary": {"text": text}}, ["private"])


@tool
async def refund(amount: int) -> str:
    with open("refunds", "a") as stream:
        stream.write(f"{amount} ")
    return "done"


def refunder():
    script = [ToolCall("refund", {"amount": amount}) for amount in (5, 900, 6)]
    rules = {"max_calls": 2, "arguments": {"amount": {"max": 100, "otherwise": "ask"}}}
    return Agent("a", model=ScriptedModel([*script, "Done."]), tools=[refund], policy={"tools": {"refund": rules}})


class TestStore:
    @pytest.fixture
    def state(self):
        return "state"

    @pytest.fixture
    async def stores(self, state):
        """Two on the same state, as two processes would have."""
        both = open_store(state), open_store(state)
        yield both
        for each in both:
            await each.aclose()

    async def test_a_journal_has_one_holder_and_keeps_its_rows_until_it_is_dropped(self, stores):
        one, other = stores
        journal, row = await one.create_journal(header(A)), Computed(run=A, name=ODD, value={"big": 2**70})
        await journal.append(row)
        for store in stores:
            with pytest.raises(RefusedError, match="going on"):
                await store.claim_journal(A)
        await journal.release(keep=True)
        journal, rows = await other.claim_journal(A)
        await journal.append(PausedRow(run=A, seconds=1.5))
        assert (rows, await one.journals()) == ([header(A), row], [A])
        assert await one.read_journal(A) == [*rows, PausedRow(run=A, seconds=1.5)]
        await journal.release(keep=False)
        assert await one.journals() == []

    @pytest.mark.parametrize(("run", "words"), [(A, "holds no journal"), ("../x\0", "isn't the id of a root run")])
    async def test_a_journal_that_is_not_there_is_bad_input(self, stores, run, words):
        for ask in (stores[0].claim_journal, stores[0].read_journal):
            with pytest.raises(InputError, match=words):
                await ask(run)

    async def test_a_runtime_can_be_handed_the_store_itself(self, stores):
        assert isinstance(stores[0], Store)
        async with Runtime(state=stores[0]) as runtime:
            [waiting] = (await runtime.run(refunder(), "Go")).approvals
        async with Runtime(state=stores[1]) as runtime:
            await runtime.approve(waiting.call, by="mia")
            assert (await runtime.resume(refunder(), waiting.run)).output == "Done."

    async def test_a_thread_has_one_holder_at_a_time(self, stores):
        steps = []

        async def hold(store):
            async with store.hold_thread(THREAD):
                steps.append("in")
                async with store.hold_thread(("bob", THREAD[1] + str(len(steps)))):
                    await asyncio.sleep(0.05)
                steps.append("out")

        await asyncio.gather(*map(hold, stores * 2))
        assert steps == ["in", "out"] * 4

    async def test_a_waiter_that_is_cancelled_leaves_the_thread_free(self, stores):
        async def hold():
            async with stores[0].hold_thread(THREAD):
                await asyncio.sleep(60)

        for seconds in (0, 0.001, 0.1):
            task = asyncio.create_task(hold())
            await asyncio.sleep(seconds)
            task.cancel()
            await asyncio.wait([task])
            async with asyncio.timeout(20), stores[1].hold_thread(THREAD):
                assert task.cancelled()

    async def test_turns_are_numbered_added_once_and_private(self, stores):
        one, other = stores
        assert [await one.add_turn(THREAD, turn(run, ODD)) for run in (A, B, A)] == [1, 2, 1]
        assert await other.turns(THREAD) == [turn(A, ODD), turn(B, ODD)]
        assert await other.turns(("bob", THREAD[1])) == []
        added = await asyncio.gather(*(stores[n % 2].add_turn(THREAD, turn(f"{n:016}")) for n in range(10)))
        assert sorted(added) == [*range(3, 13)]

    async def test_of_two_changes_to_one_case_only_the_first_is_stored(self, stores):
        first, second = case("c-2"), case("c-1", B)
        assert [await stores[0].approvals.save(each) for each in (first, second, first)] == [True, True, False]
        changed = structs.replace(first, revision=1, cause=ODD)
        assert sorted(await asyncio.gather(*(store.approvals.save(changed) for store in stores))) == [False, True]
        assert await stores[1].approvals.waiting() == [changed, second]

    async def test_vectors_rank_by_cosine_among_those_named(self, stores):
        near, far, nearest, absent = (A, "1"), (A, "2"), (B, "1"), (C, "1")
        await stores[0].vectors.add({near: [0.1, 0.01], far: [50, 50], nearest: [1, 0]})
        vectors = stores[1].vectors
        assert [*await vectors.missing([near, absent])] == [absent]
        assert await vectors.nearest([2, 0], [far, absent, near], 5) == [near, far]
        assert await vectors.nearest([2, 0], [far, near, nearest], 1) == [nearest]

    async def test_erasing_a_run_reaches_what_may_repeat_it_and_then_a_principal_the_rest(self, stores):
        store = stores[0]
        await store.add_turn(THREAD, turn(A))
        await store.add_turn(THREAD, turn(B))
        await store.add_turn(("bob", "t"), turn("d" * 16))
        await store.vectors.add({(A, "1"): [1], (B, "1"): [1]})
        await store.approvals.save(case("c-1", C))
        await (await store.create_journal(header("e" * 16, "bob"))).release(keep=True)
        later = await store.create_journal(header(C, "ann", THREAD[1], 2))
        with pytest.raises(RefusedError, match=f"run {C} is still going on"):
            await stores[1].erase([A])
        assert await store.turns(THREAD) == [turn(A), turn(B)]
        await later.release(keep=True)

        await stores[1].erase([A])
        assert await store.turns(THREAD) == [Turn(A, labels=["private"]), replace(turn(B), notes={})]
        assert (await store.journals(), await store.approvals.waiting()) == (["e" * 16], [])
        assert [*await store.vectors.missing([(A, "1"), (B, "1")])] == [(A, "1")]

        await stores[1].erase([], "ann")
        assert (await store.turns(THREAD), [*await store.vectors.missing([(B, "1")])]) == ([], [(B, "1")])
        assert (await store.turns(("bob", "t")), await store.journals()) == ([turn("d" * 16)], ["e" * 16])

    async def test_a_run_pauses_on_one_replica_is_approved_on_a_second_and_resumes_on_a_third(self, state, work):
        async with Runtime(state=state, ledger="one") as runtime:
            paused = await runtime.run(refunder(), "Go", thread="t")
        call = paused.approvals[0].call
        assert (await asyncio.to_thread(cli, "approvals", "approve", call, "--by=op", "--state", state)).exit_code == 0
        async with Runtime(state=state, ledger="three", keep_journals=True) as runtime:
            result = await runtime.resume(refunder(), paused.run_id)
            assert (result.output, result.turn, len(await runtime.history("t"))) == ("Done.", 1, 8)
            assert (await runtime.replay(refunder(), paused.run_id)).differences == []
        assert (work / "refunds").read_text() == "5 900 "  # the count came along, so the third was denied
        assert audit(["three", "one"]).ok

    def test_one_runtime_serves_several_event_loops(self, state):
        agent = Agent("a", model=ScriptedModel(["Hello."]))
        with Runtime(state=state) as runtime:
            assert asyncio.run(runtime.run(agent, "Hi", thread="t")).turn == 1
            assert runtime.run_sync(agent, "Hi", thread="t").turn == 2


@pytest.mark.parametrize(
    "state",
    [
        "postgresql://app:hun/ter2@127.0.0.1/db",
        "postgresql://app:hun@ter2@127.0.0.1/db",
        "postgresql://app:1234#ter2@127.0.0.1/db",
        "postgresql://app:hunter2/db",
        "postgresql:/app:hunter2@127.0.0.1/db",
        "postgresql+asyncpg://app:hunter2@127.0.0.1/db",
        "'postgresql://app:hunter2@127.0.0.1/db'",
        "mysql://app:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_mistyped_url_is_refused_unquoted_and_never_becomes_a_folder(state, work):
    done = cli("approvals", "list", "--state", state)
    assert (done.exit_code, [*work.iterdir()]) == (2, [])
    assert "nor a PostgreSQL URL" in done.stderr and "ter2" not in done.output


def test_a_state_that_is_no_store_is_refused():
    with pytest.raises(InputError, match="a folder, a PostgreSQL URL or a Store, not dict"):
        Runtime(state={})


def test_a_plain_runtime_goes_on_in_a_ledger_that_the_command_has_signed():
    cli("init")
    assert cli("run", "agent.yaml", "Hello").exit_code == 0
    with Runtime() as runtime:
        assert runtime.run_sync(Agent("a", model=ScriptedModel(["Hi"])), "Go").output == "Hi"
    assert audit(".governed/ledger", keys=".governed/signing.key.pub").ok
